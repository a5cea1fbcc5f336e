package io.github.yarnsysfs.nodemanager;

import java.io.IOException;
import java.util.Map;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import org.apache.hadoop.util.Daemon;
import org.apache.hadoop.yarn.api.records.ContainerId;
import org.apache.hadoop.yarn.server.nodemanager.ContainerStateTransitionListener;
import org.apache.hadoop.yarn.server.nodemanager.Context;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.container.ContainerEvent;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.container.ContainerEventType;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.container.ContainerImpl;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.container.ContainerState;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Follows YARN when it resizes, promotes or demotes a running container. */
final class LimitUpdater implements ContainerStateTransitionListener {
  private static final Logger LOG = LoggerFactory.getLogger(LimitUpdater.class);
  private static final long LONGEST_PAUSE_SECONDS = 30;

  private final SysfsCommand command;
  private final Map<ContainerId, Launch> running;
  // Transitions run on the NodeManager's dispatcher, which must never wait for the daemon.
  private final ScheduledExecutorService worker =
      Executors.newSingleThreadScheduledExecutor(new Daemon.DaemonFactory());

  LimitUpdater(SysfsCommand command, Map<ContainerId, Launch> running) {
    this.command = command;
    this.running = running;
  }

  @Override
  public void init(Context context) {}

  @Override
  public void preTransition(ContainerImpl container, ContainerState before, ContainerEvent event) {}

  @Override
  public void postTransition(
      ContainerImpl container, ContainerState before, ContainerState after, ContainerEvent event) {
    if (event.getType() == ContainerEventType.UPDATE_CONTAINER_TOKEN) {
      worker.execute(() -> apply(container.getContainerId(), 1));
    }
  }

  void stop() {
    worker.shutdownNow();
  }

  /** Each try reads the limits afresh, so a late one cannot undo a newer change. */
  private void apply(ContainerId id, long pauseSeconds) {
    Launch launch = running.get(id);
    if (launch == null || (launch.files.isKnownToDaemon() && update(launch))) {
      return;
    }
    long next = Math.min(pauseSeconds * 2, LONGEST_PAUSE_SECONDS);
    worker.schedule(() -> apply(id, next), pauseSeconds, TimeUnit.SECONDS);
  }

  private boolean update(Launch launch) {
    try {
      command.call(launch.updateArguments());
      return true;
    } catch (IOException e) {
      LOG.warn("{} keeps its old limits for now: {}", launch.id(), e.getMessage());
      return false;
    }
  }
}
