package io.github.yarnsysfs.nodemanager;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.nio.file.Files;
import java.util.Arrays;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import java.util.function.Predicate;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.util.Daemon;
import org.apache.hadoop.yarn.api.records.ContainerExitStatus;
import org.apache.hadoop.yarn.api.records.ContainerId;
import org.apache.hadoop.yarn.server.nodemanager.ContainerExecutor.ExitCode;
import org.apache.hadoop.yarn.server.nodemanager.Context;
import org.apache.hadoop.yarn.server.nodemanager.NodeManager;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.container.Container;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.container.ContainerDiagnosticsUpdateEvent;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** The containers that an executor is waiting for. Both executors keep them in the same way. */
final class Launches {
  private static final Logger LOG = LoggerFactory.getLogger(Launches.class);

  /** Starts or reacquires a container, and returns its exit code once it has ended. */
  interface Wait<E extends Exception> {
    int untilEnd(Launch launch) throws IOException, E;
  }

  private final Map<ContainerId, Launch> running = new ConcurrentHashMap<>();
  private final Settings settings;
  private final Predicate<ContainerId> isActive;
  private final LimitUpdater updater;
  /** A daemon that hangs can block two of the chores, which must not hold up the others. */
  private final ScheduledExecutorService chores =
      Executors.newScheduledThreadPool(3, new Daemon.DaemonFactory());

  /** {@code isActive} is false for a container that YARN is stopping. */
  Launches(Settings settings, Context context, Predicate<ContainerId> isActive) {
    this.settings = settings;
    this.isActive = isActive;
    updater = new LimitUpdater(settings.command, running);
    DrainGate gate = new DrainGate(context, settings.command.nodeFile(), running::containsKey);
    NodeManager.DefaultContainerStateListener listeners =
        (NodeManager.DefaultContainerStateListener) context.getContainerStateTransitionListener();
    listeners.addListener(updater);
    listeners.addListener(gate);
    repeat(gate::readNodeState, 250);
    repeat(new RegisteredSize(context), 100);
    repeat(gate::sendBackQueued, 1000);
    repeat(new Adopter(settings.command, running.values()), 2000);
  }

  private void repeat(Runnable chore, long pauseMs) {
    Runnable guarded =
        () -> {
          try {
            chore.run();
          } catch (RuntimeException e) {
            LOG.warn("A chore of the yarn-sysfs plug-in failed, and will be tried again", e);
          }
        };
    chores.scheduleWithFixedDelay(guarded, pauseMs, pauseMs, TimeUnit.MILLISECONDS);
  }

  void stop() {
    updater.stop();
    chores.shutdownNow();
  }

  /** Returns null unless a thread is in {@link #follow} for that container. */
  Launch get(ContainerId id) {
    return running.get(id);
  }

  /** Returns the status for YARN. {@code pidFile} is null if YARN has already given up. */
  <E extends Exception> int follow(Container container, Path pidFile, Wait<E> wait)
      throws IOException, E {
    if (pidFile == null) {
      return ExitCode.TERMINATED.getExitCode();
    }
    Launch launch = new Launch(container, new LaunchFiles(pidFile.toUri().getPath()), settings);
    running.put(launch.id(), launch);
    try {
      return explain(launch, wait.untilEnd(launch));
    } finally {
      running.remove(launch.id(), launch);
    }
  }

  /** Tells the wrapper that YARN is stopping the container. */
  void markStopping(ContainerId id) {
    Launch launch = running.get(id);
    if (launch == null) {
      return;
    }
    try {
      Files.write(launch.files.stop, new byte[0]);
    } catch (IOException e) {
      LOG.warn("Cannot mark {} as stopping", id, e);
    }
  }

  /** Adds what the wrapper reported to the diagnostics, and returns the status for YARN. */
  private int explain(Launch launch, int exitCode) {
    boolean isKilled =
        exitCode == ExitCode.FORCE_KILLED.getExitCode() && isActive.test(launch.id());
    String diagnostics;
    if (Files.exists(launch.files.adopted)) {
      diagnostics = isKilled && ranOutOfMemory(launch) ? "It was killed: out of memory." : "";
    } else if (Files.exists(launch.files.fallback)) {
      report(launch, "It ran under Hadoop's limits alone. " + read(launch.files.fallback));
      return exitCode;
    } else {
      diagnostics = read(launch.files.diagnostics);
    }
    if (diagnostics.isEmpty()) {
      return exitCode;
    }
    report(launch, diagnostics);
    // `run` has codes of its own for its failures, so a report with a SIGKILL is about memory.
    // Frameworks know that case by the status that YARN's own monitor gives it.
    return isKilled ? ContainerExitStatus.KILLED_EXCEEDED_PMEM : exitCode;
  }

  /** An adopted container has no {@code run} to say so. */
  private boolean ranOutOfMemory(Launch launch) {
    try {
      String ended =
          settings.command.call(
              Arrays.asList("container", "wait", "--json", launch.id().toString()),
              2 * settings.lingerMs);
      return new ObjectMapper().readTree(ended).path("oom_killed").asBoolean();
    } catch (IOException e) {
      LOG.warn("Cannot tell whether {} ran out of memory: {}", launch.id(), e.getMessage());
      return false;
    }
  }

  private static void report(Launch launch, String diagnostics) {
    LOG.warn("{} has ended: {}", launch.id(), diagnostics);
    launch.container.handle(new ContainerDiagnosticsUpdateEvent(launch.id(), diagnostics));
  }

  /** The exit code matters more than its explanation, so a failure here is only logged. */
  private static String read(java.nio.file.Path file) {
    try {
      return LaunchFiles.read(file);
    } catch (IOException e) {
      LOG.warn("Cannot read {}", file, e);
      return "";
    }
  }
}
