package io.github.yarnsysfs.nodemanager;

import java.io.File;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.io.OutputStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import org.apache.hadoop.conf.Configuration;

/** Reaches the daemon through the {@code yarn-sysfs} command, as Java 8 has no Unix sockets. */
final class SysfsCommand {
  static final String BINARY_KEY = "yarn.nodemanager.sysfs.binary";
  static final String DIR_KEY = "yarn.nodemanager.sysfs.dir";

  private static final long TIMEOUT_MS = 60_000;
  private static final String PACKAGED_BINARY = "/usr/bin/yarn-sysfs";
  private static final String DEFAULT_DIR = "/run/yarn-sysfs";

  private final String binary;
  private final String dir;

  SysfsCommand(Configuration conf) throws IOException {
    String named = conf.getTrimmed(BINARY_KEY);
    Optional<String> found = locate(named == null ? "yarn-sysfs" : named);
    if (named != null && !found.isPresent()) {
      throw new IOException(
          "Cannot run \"" + named + "\": set " + BINARY_KEY + " to the path of the yarn-sysfs command");
    }
    // The package may have been removed. Containers that want no view start without it.
    binary = found.orElse(PACKAGED_BINARY);
    dir = conf.getTrimmed(DIR_KEY, "");
    if (!dir.isEmpty() && !new File(dir).isAbsolute()) {
      throw new IOException(DIR_KEY + " must be an absolute path, but is \"" + dir + "\"");
    }
  }

  /** Containers have their own directory and PATH, so the path has to be absolute. */
  private static Optional<String> locate(String name) {
    List<File> candidates = new ArrayList<>();
    if (name.contains("/")) {
      candidates.add(new File(name));
    } else {
      for (String entry : System.getenv().getOrDefault("PATH", "/usr/bin").split(":")) {
        candidates.add(new File(entry, name));
      }
    }
    return candidates.stream()
        .filter(candidate -> candidate.isFile() && candidate.canExecute())
        .map(File::getAbsolutePath)
        .findFirst();
  }

  /** Returns the path of the node's own {@code node.json}. */
  Path nodeFile() {
    String unnamed = System.getenv().getOrDefault("YARN_SYSFS_DIR", DEFAULT_DIR);
    return Paths.get(dir.isEmpty() ? unnamed : dir, "fs", "node.json");
  }

  /** Returns the whole command line for these arguments. */
  List<String> line(List<String> arguments) {
    List<String> line = new ArrayList<>(Arrays.asList(binary));
    if (!dir.isEmpty()) {
      line.add("--dir=" + dir);
    }
    line.addAll(arguments);
    return line;
  }

  /** Runs a short command. Returns what it printed, and throws that if it fails. */
  String call(List<String> arguments) throws IOException {
    return call(arguments, TIMEOUT_MS);
  }

  String call(List<String> arguments, long timeoutMs) throws IOException {
    return call(arguments, new byte[0], timeoutMs);
  }

  String call(List<String> arguments, byte[] input) throws IOException {
    return call(arguments, input, TIMEOUT_MS);
  }

  private String call(List<String> arguments, byte[] input, long timeoutMs) throws IOException {
    Path output = Files.createTempFile("yarn-sysfs-", ".out");
    Process process = null;
    try {
      process =
          new ProcessBuilder(line(arguments))
              .redirectErrorStream(true)
              .redirectOutput(output.toFile())
              .start();
      feed(process, input);
      String what = "yarn-sysfs " + String.join(" ", arguments);
      if (!process.waitFor(timeoutMs, TimeUnit.MILLISECONDS)) {
        throw new IOException(what + " did not end within " + timeoutMs + " ms");
      }
      String printed = new String(Files.readAllBytes(output), StandardCharsets.UTF_8).trim();
      if (process.exitValue() != 0) {
        throw new IOException(what + " failed: " + printed);
      }
      return printed;
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      throw new InterruptedIOException("Interrupted while waiting for yarn-sysfs");
    } finally {
      if (process != null) {
        process.destroyForcibly();
      }
      Files.deleteIfExists(output);
    }
  }

  /** Writes from another thread, so that the timeout covers a command that does not read. */
  private static void feed(Process process, byte[] input) {
    CompletableFuture.runAsync(
        () -> {
          try (OutputStream stdin = process.getOutputStream()) {
            stdin.write(input);
          } catch (IOException e) {
            // The command ended early; its exit code and output say why.
          }
        });
  }
}
