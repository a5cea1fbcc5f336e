package io.github.yarnsysfs.nodemanager;

import java.io.IOException;
import java.nio.file.Files;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.apache.hadoop.yarn.api.records.ContainerId;
import org.apache.hadoop.yarn.api.records.ExecutionType;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.container.Container;

/** One run of one container, put into the words of the {@code yarn-sysfs} command. */
final class Launch {
  private static final String VALUES_GO_HERE = "# The NodeManager puts their values here.\n";
  private static final long PLAIN_PATIENCE_MS = 400;

  final Container container;
  final LaunchFiles files;
  private final Settings settings;

  Launch(Container container, LaunchFiles files, Settings settings) {
    this.container = container;
    this.files = files;
    this.settings = settings;
  }

  ContainerId id() {
    return container.getContainerId();
  }

  /** Returns the arguments that bring the running container's limits up to date. */
  List<String> updateArguments() {
    List<String> arguments = new ArrayList<>(Arrays.asList("container", "update", id().toString()));
    arguments.addAll(limits());
    if (!arguments.contains("--opportunistic")) {
      arguments.add("--guaranteed");
    }
    return arguments;
  }

  /** Returns the arguments that hand the daemon a container which started without it. */
  List<String> adoptArguments(String pid) throws IOException {
    List<String> arguments = new ArrayList<>(Arrays.asList("adopt", id().toString()));
    arguments.add("--pid=" + pid);
    arguments.add("--linger=" + settings.lingerMs);
    Files.readAllLines(files.adoption).stream()
        .filter(flag -> flag.startsWith("--owner=") || flag.startsWith("--hadoop-cgroup="))
        .forEach(arguments::add);
    arguments.addAll(limits());
    return arguments;
  }

  /** How long the daemon may hold this container up, apart from the wrapper's own wait. */
  long patienceMs() {
    return wantsView() ? TimeUnit.SECONDS.toMillis(Math.max(settings.waitSeconds, 1)) : PLAIN_PATIENCE_MS;
  }

  static boolean isOpportunistic(Container container) {
    return container.getContainerTokenIdentifier().getExecutionType() == ExecutionType.OPPORTUNISTIC;
  }

  /**
   * Returns the text of the script that the NodeManager runs.
   *
   * @param program Hadoop's launch script, or its container-executor
   * @param flags for {@code run}, beyond those that every launch has
   */
  String wrapper(String program, List<String> flags) {
    List<String> run = settings.command.line(runArguments());
    run.addAll(flags);
    String values =
        String.join(
            "\n",
            "pid_file=" + quote(files.pid),
            "exit_file=" + quote(files.exitCode),
            "wrapper_pid_file=" + quote(files.wrapperPid),
            "stop_file=" + quote(files.stop),
            "diagnostics_file=" + quote(files.diagnostics),
            "claim_file=" + quote(files.claim),
            "fallback_file=" + quote(files.fallback),
            "adoption_file=" + quote(files.adoption),
            "program=" + quote(program),
            "wants_view=" + wantsView(),
            "kill_delay_ms=" + settings.killDelayMs,
            run.stream().map(Launch::quote).collect(Collectors.joining(" ", "run=(", ")\n")));
    return settings.wrapperTemplate.replace(VALUES_GO_HERE, values);
  }

  private List<String> runArguments() {
    List<String> arguments = new ArrayList<>();
    arguments.add("run");
    arguments.add("--id=" + id());
    arguments.add("--app=" + id().getApplicationAttemptId().getApplicationId());
    // The ResourceManager granted it, so a drain that began since must not turn it away.
    arguments.add("--yarn");
    arguments.add("--wait-daemon=" + (wantsView() ? settings.waitSeconds : 0));
    arguments.add("--diagnostics=" + files.diagnostics);
    if (!wantsView()) {
      arguments.add("--no-view");
    }
    arguments.addAll(limits());
    return arguments;
  }

  private List<String> limits() {
    Resource resource = container.getResource();
    List<String> limits = new ArrayList<>();
    limits.add("--vcores=" + resource.getVirtualCores());
    limits.add("--memory=" + resource.getMemorySize() + "MiB");
    if (isOpportunistic(container)) {
      limits.add("--opportunistic");
    }
    return limits;
  }

  private boolean wantsView() {
    return isAnySet("YARN_CONTAINER_RUNTIME_YARN_SYSFS", "YARN_CONTAINER_RUNTIME_YARN_SYSFS_ENABLE");
  }

  boolean wantsEtcHosts() {
    return wantsView() && isAnySet("YARN_SYSFS_ETC_HOSTS");
  }

  private boolean isAnySet(String... switches) {
    Map<String, String> environment = container.getLaunchContext().getEnvironment();
    return Stream.of(switches)
        .anyMatch(name -> Boolean.parseBoolean(environment.getOrDefault(name, "").trim()));
  }

  private static String quote(Object word) {
    return "'" + word.toString().replace("'", "'\\''") + "'";
  }
}
