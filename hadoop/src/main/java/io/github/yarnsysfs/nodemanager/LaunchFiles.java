package io.github.yarnsysfs.nodemanager;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.Arrays;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.launcher.ContainerLaunch;

/**
 * The files through which the NodeManager and the wrapper script talk. They lie beside the pid
 * file, so a restarted NodeManager finds them again and removes them with the container.
 */
final class LaunchFiles {
  /** Hadoop's own: the leader of the container's session. */
  final Path pid;
  /** Hadoop's own: the container's exit code. */
  final Path exitCode;
  /** The wrapper under LinuxContainerExecutor. The default executor has its own place for it. */
  final Path wrapper;
  /** The process that runs the wrapper, under either executor. */
  final Path wrapperPid;
  /** Exists once YARN has begun to stop the container. */
  final Path stop;
  /** Why {@code run} failed, or that memory ran out. */
  final Path diagnostics;
  /** Exists if the container was started without {@code run}, and says why. */
  final Path fallback;
  /** Made by whichever starts a container that wants no view: {@code run}, or the fallback. */
  final Path claim;
  /** Exists while the daemon has yet to adopt the container. It holds the words for {@code run}. */
  final Path adoption;
  /** What {@link #adoption} is renamed to afterwards. */
  final Path adopted;

  LaunchFiles(String pidFile) {
    pid = Paths.get(pidFile);
    exitCode = Paths.get(ContainerLaunch.getExitCodeFile(pidFile));
    wrapper = Paths.get(pidFile + ".sysfs-wrapper");
    wrapperPid = Paths.get(pidFile + ".sysfs-wrapper-pid");
    stop = Paths.get(pidFile + ".sysfs-stop");
    diagnostics = Paths.get(pidFile + ".sysfs-diagnostics");
    fallback = Paths.get(pidFile + ".sysfs-fallback");
    claim = Paths.get(pidFile + ".sysfs-claim");
    adoption = Paths.get(pidFile + ".sysfs-adoption");
    adopted = Paths.get(pidFile + ".sysfs-adopted");
  }

  /** Removes what an earlier run of the same container left. */
  void reset() throws IOException {
    for (Path file :
        Arrays.asList(
            pid, exitCode, wrapper, wrapperPid, stop, diagnostics, fallback, claim, adoption, adopted)) {
      Files.deleteIfExists(file);
    }
  }

  /** Whether {@link #wrapper} has begun to run container-executor. */
  boolean hasLauncher() {
    return Files.exists(wrapperPid);
  }

  /** False before {@link #wrapper} has begun, before an adoption, and for good with Docker or runc. */
  boolean isKnownToDaemon() {
    return (Files.notExists(wrapper) || hasLauncher())
        && (Files.notExists(fallback) || Files.exists(adopted));
  }

  /** Whether the wrapper still runs, perhaps for an earlier NodeManager. */
  boolean isWrapperRunning() throws IOException {
    String number = read(wrapperPid);
    if (number.isEmpty()) {
      return false;
    }
    Path process = Paths.get("/proc", number);
    try {
      // The number alone may have gone to another process. Each wrapper's path has the container's id.
      return read(process.resolve("cmdline")).contains(pid.getParent().getFileName().toString());
    } catch (IOException e) {
      if (Files.notExists(process)) {
        return false;
      }
      throw e;
    }
  }

  /** Returns a file's text, which is empty if there is no such file. */
  static String read(Path file) throws IOException {
    try {
      return new String(Files.readAllBytes(file), StandardCharsets.UTF_8).trim();
    } catch (NoSuchFileException e) {
      return "";
    }
  }
}
