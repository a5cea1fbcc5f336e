package io.github.yarnsysfs.nodemanager;

import java.lang.reflect.Field;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.server.nodemanager.Context;
import org.apache.hadoop.yarn.server.nodemanager.NodeStatusUpdater;
import org.apache.hadoop.yarn.server.nodemanager.NodeStatusUpdaterImpl;
import org.apache.hadoop.yarn.util.resource.Resources;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Keeps a drained NodeManager alive through a failover.
 *
 * <p>A NodeManager registers again with the size that it last heard. If a drain has made that zero, the new
 * ResourceManager shuts it down, and running jobs lose their map output. So this puts the size before that back.
 * The node's own limit stays zero, by which {@link DrainGate} sends workers back until the daemon has shrunk it again.
 */
final class RegisteredSize implements Runnable {
  private static final Logger LOG = LoggerFactory.getLogger(RegisteredSize.class);

  private final Context context;
  private Resource lastUsable;
  private boolean isUnreachable;

  RegisteredSize(Context context) {
    this.context = context;
  }

  @Override
  public void run() {
    NodeStatusUpdater updater = context.getNodeStatusUpdater();
    if (isUnreachable || !(updater instanceof NodeStatusUpdaterImpl)) {
      return;
    }
    try {
      // Hadoop has no public way to it.
      Field field = NodeStatusUpdaterImpl.class.getDeclaredField("totalResource");
      field.setAccessible(true);
      Resource size = (Resource) field.get(updater);
      if (size != null && size.getMemorySize() > 0) {
        lastUsable = size;
      } else if (size != null && lastUsable != null) {
        field.set(updater, lastUsable);
        // The next resize is counted as a difference from this field.
        context.getNodeManagerMetrics().addResource(Resources.subtract(lastUsable, size));
      }
    } catch (ReflectiveOperationException e) {
      isUnreachable = true;
      LOG.warn("With this Hadoop, a failover stops a NodeManager that is drained without a label", e);
    }
  }
}
