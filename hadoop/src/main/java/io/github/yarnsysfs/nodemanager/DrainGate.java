package io.github.yarnsysfs.nodemanager;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.function.Predicate;
import org.apache.hadoop.yarn.api.records.ContainerExitStatus;
import org.apache.hadoop.yarn.api.records.ContainerId;
import org.apache.hadoop.yarn.server.nodemanager.ContainerStateTransitionListener;
import org.apache.hadoop.yarn.server.api.ContainerType;
import org.apache.hadoop.yarn.server.nodemanager.Context;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.ContainerManager;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.container.Container;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.container.ContainerEvent;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.container.ContainerEventType;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.container.ContainerImpl;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.container.ContainerState;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Sends back the containers that a drain cannot keep away, before they start.
 *
 * <p>YARN places opportunistic containers whatever a node's label and size. And where those are on,
 * the NodeManager queues any container that does not fit, which on a shrunk node is for ever. After a
 * failover, a node that was shrunk to zero has room for a moment: see {@link RegisteredSize}.
 */
final class DrainGate implements ContainerStateTransitionListener {
  private static final Logger LOG = LoggerFactory.getLogger(DrainGate.class);
  private static final ObjectMapper JSON = new ObjectMapper();
  /** The daemon asks the NodeManager for this key, to learn that a drain can close the node. */
  private static final String PRESENCE_KEY = "yarn.nodemanager.sysfs.sends-back";

  private final Context context;
  private final Path nodeFile;
  private final Predicate<ContainerId> isLaunched;
  private volatile boolean isDraining;

  DrainGate(Context context, Path nodeFile, Predicate<ContainerId> isLaunched) {
    this.context = context;
    this.nodeFile = nodeFile;
    this.isLaunched = isLaunched;
    context.getConf().setBoolean(PRESENCE_KEY, true);
  }

  /** This blocks while the daemon hangs. A drain outlasts the daemon, so the last word stands. */
  void readNodeState() {
    try {
      isDraining = JSON.readTree(Files.readAllBytes(nodeFile)).path("state").asText().equals("draining");
    } catch (IOException e) {
      LOG.trace("Cannot read {}", nodeFile, e);
    }
  }

  void sendBackQueued() {
    for (Container container : context.getContainers().values()) {
      if (isQueued(container) && (isDraining || isLargerThanNode(container))) {
        sendBack(container);
      }
    }
  }

  @Override
  public void init(Context ignored) {}

  @Override
  public void preTransition(ContainerImpl container, ContainerState before, ContainerEvent event) {
    boolean isNew = event.getType() == ContainerEventType.INIT_CONTAINER && !container.isRecovering();
    if (isDraining && isNew && (Launch.isOpportunistic(container) || isWorkerOnClosedNode(container))) {
      sendBack(container);
    }
  }

  @Override
  public void postTransition(
      ContainerImpl container, ContainerState before, ContainerState after, ContainerEvent event) {}

  private boolean isQueued(Container container) {
    if (container.getContainerState() != ContainerState.SCHEDULED
        || container.isMarkedForKilling()
        || isLaunched.test(container.getContainerId())) {
      return false;
    }
    ContainerManager manager = context.getContainerManager();
    return Launch.isOpportunistic(container)
        ? manager.getContainerScheduler().getNumQueuedOpportunisticContainers() > 0
        : manager.getContainerScheduler().getNumQueuedGuaranteedContainers() > 0;
  }

  /** A NodeManager that has restarted while the daemon is away knows of a drain only by this. */
  private boolean isLargerThanNode(Container container) {
    return container.getResource().getMemorySize() > nodeBytes() >> 20;
  }

  /** An application that allows one attempt fails if its master is sent back, so a master starts. */
  private boolean isWorkerOnClosedNode(Container container) {
    ContainerType type = container.getContainerTokenIdentifier().getContainerType();
    return type != ContainerType.APPLICATION_MASTER && nodeBytes() == 0;
  }

  private long nodeBytes() {
    return context.getContainerManager().getContainersMonitor().getPmemAllocatedForContainers();
  }

  /** Frameworks ask again for a container with this status, and count no failure. */
  private static void sendBack(Container container) {
    LOG.info("Sending back {}: the node is draining", container.getContainerId());
    container.sendKillEvent(ContainerExitStatus.ABORTED, "Not started: the node is draining.");
  }
}
