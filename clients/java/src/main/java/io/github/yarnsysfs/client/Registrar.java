package io.github.yarnsysfs.client;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.stream.Collectors.joining;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.net.InetSocketAddress;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * Registers this process and its addresses with the node's daemon. Java 8 has no Unix sockets, so
 * it runs {@code yarn-sysfs}, which must be on the PATH. A refusal is an IOException with the cause.
 */
public final class Registrar {
  /** How an address is set. */
  public enum Option {
    /** It goes when this container ends. */
    EPHEMERAL("--ephemeral"),
    /** Setting it fails if the name has another address. */
    IF_ABSENT("--if-absent");

    private final String flag;

    Option(String flag) {
      this.flag = flag;
    }
  }

  private static final Pattern CONTAINER_ID = Pattern.compile("container_(?:e\\d+_)?(\\d+_\\d+)_\\d+_\\d+");

  private final String app;
  private volatile String instance = System.getenv("YARN_SYSFS_INSTANCE");

  public Registrar(String app) {
    this.app = app;
  }

  /** Returns one for this container's application. */
  public static Registrar find() throws IOException {
    String app = System.getenv("YARN_SYSFS_APP");
    Matcher ofYarn = CONTAINER_ID.matcher(System.getenv().getOrDefault("CONTAINER_ID", ""));
    if (app == null && ofYarn.matches()) {
      app = "application_" + ofYarn.group(1);
    }
    if (app == null) {
      throw new IOException("this is not a container of an application: YARN_SYSFS_APP is not set");
    }
    return new Registrar(app);
  }

  /** Makes this JVM a member until it ends, with fixed ports. */
  public Member join(String component, Map<String, Integer> ports, boolean ready)
      throws IOException, InterruptedException {
    Join join = new Join(component);
    ports.forEach(join::port);
    return join(ready ? join : join.unready());
  }

  /** Makes this JVM a member until it ends. */
  public Member join(Join join) throws IOException, InterruptedException {
    List<String> command = command("join", "--app=" + app);
    command.addAll(join.flags);
    Member member = new Member(run(command));
    instance = member.instance().orElse(null);
    return member;
  }

  public void setReady(boolean ready) throws IOException, InterruptedException {
    List<String> command = command(ready ? "ready" : "unready", "--app=" + app);
    if (instance != null) {
      command.add("--instance=" + instance);
    }
    run(command);
  }

  public void setAddress(String name, InetSocketAddress address, Option... options)
      throws IOException, InterruptedException {
    List<String> command = command("address", "set");
    Arrays.stream(options).forEach(option -> command.add(option.flag));
    String host = address.getHostString();
    String endpoint = (host.contains(":") ? "[" + host + "]" : host) + ":" + address.getPort();
    command.addAll(Arrays.asList("--", app, name, endpoint));
    run(command);
  }

  public void removeAddress(String name) throws IOException, InterruptedException {
    run(command("address", "remove", "--", app, name));
  }

  private static List<String> command(String... arguments) {
    List<String> command = new ArrayList<>(Arrays.asList(arguments));
    command.add(0, "yarn-sysfs");
    return command;
  }

  private static String run(List<String> command) throws IOException, InterruptedException {
    Process process = new ProcessBuilder(command).redirectErrorStream(true).start();
    process.getOutputStream().close();
    try (BufferedReader reader = new BufferedReader(new InputStreamReader(process.getInputStream(), UTF_8))) {
      String output = reader.lines().collect(joining("\n"));
      if (process.waitFor() != 0) {
        throw new IOException(output);
      }
      return output;
    }
  }
}
