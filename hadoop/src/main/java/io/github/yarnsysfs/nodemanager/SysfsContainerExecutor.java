package io.github.yarnsysfs.nodemanager;

import java.io.IOException;
import java.io.InterruptedIOException;
import java.io.PrintStream;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.TimeUnit;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.yarn.api.records.ContainerId;
import org.apache.hadoop.yarn.exceptions.ConfigurationException;
import org.apache.hadoop.yarn.server.nodemanager.Context;
import org.apache.hadoop.yarn.server.nodemanager.DefaultContainerExecutor;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.container.Container;
import org.apache.hadoop.yarn.server.nodemanager.executor.ContainerReacquisitionContext;
import org.apache.hadoop.yarn.server.nodemanager.executor.ContainerStartContext;

/**
 * Hadoop's default executor, with each container started through {@code yarn-sysfs run}.
 *
 * <p>The pid file still names the container's own session, so the inherited code signals and
 * recovers containers with no help from the daemon.
 */
public final class SysfsContainerExecutor extends DefaultContainerExecutor {
  private Settings settings;
  private Launches launches;

  /** Called by the NodeManager. */
  public SysfsContainerExecutor() {}

  @Override
  public void init(Context context) throws IOException {
    super.init(context);
    settings = new Settings(getConf());
    launches = new Launches(settings, context, this::isContainerActive);
  }

  @Override
  public void stop() {
    if (launches != null) {
      launches.stop();
    }
    super.stop();
  }

  @Override
  public int launchContainer(ContainerStartContext ctx) throws IOException, ConfigurationException {
    Container container = ctx.getContainer();
    return launches.follow(
        container,
        getPidFilePath(container.getContainerId()),
        launch -> {
          launch.files.reset();
          return super.launchContainer(ctx);
        });
  }

  @Override
  protected LocalWrapperScriptBuilder getLocalWrapperScriptBuilder(String id, Path workDir) {
    Launch launch = launches.get(ContainerId.fromString(id));
    return new LocalWrapperScriptBuilder(workDir) {
      @Override
      protected void writeLocalWrapperScript(Path launchScript, Path pidFile, PrintStream out) {
        List<String> flags =
            launch.wantsEtcHosts() ? Collections.singletonList("--etc-hosts") : Collections.emptyList();
        out.print(launch.wrapper(launchScript.toUri().getPath(), flags));
      }
    };
  }

  @Override
  public int reacquireContainer(ContainerReacquisitionContext ctx)
      throws IOException, InterruptedException {
    return launches.follow(
        ctx.getContainer(), getPidFilePath(ctx.getContainerId()), launch -> awaitExitCode(ctx, launch));
  }

  /** The exit code comes later than Hadoop expects: after the stragglers and the clean-up. */
  private int awaitExitCode(ContainerReacquisitionContext ctx, Launch launch)
      throws IOException, InterruptedException {
    long timeout =
        TimeUnit.MILLISECONDS.toNanos(settings.killDelayMs)
            + TimeUnit.SECONDS.toNanos(settings.waitSeconds);
    Long firstFailure = null;
    while (true) {
      try {
        return super.reacquireContainer(ctx);
      } catch (InterruptedIOException e) {
        throw e;
      } catch (IOException e) {
        if (firstFailure == null || launch.files.isWrapperRunning()) {
          firstFailure = System.nanoTime();
        }
        if (System.nanoTime() - firstFailure >= timeout) {
          throw e;
        }
        Thread.sleep(100);
      }
    }
  }

  /** YARN calls this just before it signals a container to stop. */
  @Override
  public void deactivateContainer(ContainerId id) {
    super.deactivateContainer(id);
    launches.markStopping(id);
  }

  @Override
  public void updateYarnSysFS(Context context, String user, String appId, String spec)
      throws IOException {
    new Push(context, user, appId, spec).publish(settings.command);
  }
}
