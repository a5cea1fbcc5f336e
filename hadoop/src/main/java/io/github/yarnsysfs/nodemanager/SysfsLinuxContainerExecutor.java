package io.github.yarnsysfs.nodemanager;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.yarn.api.records.ContainerId;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.exceptions.ConfigurationException;
import org.apache.hadoop.yarn.server.nodemanager.Context;
import org.apache.hadoop.yarn.server.nodemanager.LinuxContainerExecutor;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.linux.privileged.PrivilegedOperation;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.linux.privileged.PrivilegedOperationException;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.runtime.ContainerExecutionException;
import org.apache.hadoop.yarn.server.nodemanager.executor.ContainerLivenessContext;
import org.apache.hadoop.yarn.server.nodemanager.executor.ContainerReacquisitionContext;
import org.apache.hadoop.yarn.server.nodemanager.executor.ContainerStartContext;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Hadoop's LinuxContainerExecutor, with {@code yarn-sysfs run} in front of each launch.
 *
 * <p>Hadoop's setuid container-executor still changes the user, joins Hadoop's cgroups, sends the
 * signals and deletes the files. Hadoop puts no command in front of a Docker or runc launch, so
 * those start as they did before.
 *
 * <p>The daemon tells by the end of this class's name that jobs run as users of their own.
 */
public final class SysfsLinuxContainerExecutor extends LinuxContainerExecutor {
  private static final Logger LOG = LoggerFactory.getLogger(SysfsLinuxContainerExecutor.class);

  /** Set while this thread launches a container. Hadoop asks for a localizer's prefix too. */
  private final ThreadLocal<Launch> launching = new ThreadLocal<>();
  private final Map<ContainerId, Path> launchScripts = new ConcurrentHashMap<>();
  private Settings settings;
  private Launches launches;

  /** Called by the NodeManager. */
  public SysfsLinuxContainerExecutor() {}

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
    return wrap(ctx, launch -> super.launchContainer(ctx));
  }

  @Override
  public int relaunchContainer(ContainerStartContext ctx)
      throws IOException, ConfigurationException {
    return wrap(ctx, launch -> super.relaunchContainer(ctx));
  }

  private int wrap(ContainerStartContext ctx, Launches.Wait<ConfigurationException> inherited)
      throws IOException, ConfigurationException {
    ContainerId id = ctx.getContainer().getContainerId();
    return launches.follow(
        ctx.getContainer(),
        getPidFilePath(id),
        launch -> {
          writeWrapper(launch);
          launching.set(launch);
          launchScripts.put(id, ctx.getNmPrivateContainerScriptPath());
          try {
            return inherited.untilEnd(launch);
          } catch (ConfigurationException e) {
            return exitCodeUnlessBroken(e);
          } finally {
            launching.remove();
            launchScripts.remove(id);
          }
        });
  }

  private void writeWrapper(Launch launch) throws IOException {
    if (launch.files.hasLauncher()) {
      endEarlierRun(launch);
      launch.files.reset();
    }
    List<String> flags =
        Arrays.asList(
            "--launcher",
            "--owner=" + accountOf(launch.container.getUser()),
            "--linger=" + settings.lingerMs);
    String script = launch.wrapper(getContainerExecutorExecutablePath(getConf()), flags);
    Files.write(launch.files.wrapper, script.getBytes(StandardCharsets.UTF_8));
  }

  /** What an earlier run left running would keep the container's id from the new one. */
  private void endEarlierRun(Launch launch) {
    ContainerId id = launch.id();
    try {
      settings.command.call(
          Arrays.asList("container", "stop", "--grace=0", id.toString()), launch.patienceMs());
    } catch (IOException e) {
      LOG.warn("Cannot end the earlier run of {}: {}", id, e.getMessage());
    }
  }

  /** Hadoop puts these words in front of container-executor. */
  @Override
  protected void addSchedPriorityCommand(List<String> command) {
    Launch launch = launching.get();
    if (launch != null) {
      // In a session of its own, no signal to the NodeManager's process group reaches it.
      command.addAll(Arrays.asList("setsid", "/bin/bash", launch.files.wrapper.toString(), "launcher"));
    }
    super.addSchedPriorityCommand(command);
  }

  /**
   * Hadoop takes exit codes 22 and 24 for a broken container-executor, and declares the node
   * unhealthy. They can also be the job's own, or come from something that we changed around it.
   */
  private int exitCodeUnlessBroken(ConfigurationException failure) throws ConfigurationException {
    if (!(failure.getCause() instanceof ContainerExecutionException)) {
      throw failure;
    }
    PrivilegedOperation check = new PrivilegedOperation(PrivilegedOperation.OperationType.CHECK_SETUP);
    try {
      getPrivilegedOperationExecutor().executePrivilegedOperation(check, false);
    } catch (PrivilegedOperationException e) {
      failure.addSuppressed(e);
      throw failure;
    }
    return ((ContainerExecutionException) failure.getCause()).getExitCode();
  }

  @Override
  public int reacquireContainer(ContainerReacquisitionContext ctx)
      throws IOException, InterruptedException {
    Path pidFile = getPidFilePath(ctx.getContainerId());
    // Docker's, or one from before this class was configured.
    if (pidFile == null || !new LaunchFiles(pidFile.toUri().getPath()).hasLauncher()) {
      return super.reacquireContainer(ctx);
    }
    return launches.follow(ctx.getContainer(), pidFile, launch -> super.reacquireContainer(ctx));
  }

  /**
   * Hadoop reads a reacquired container's exit code as soon as this is false. The code that
   * container-executor writes knows nothing of memory, so the wrapper must first replace it.
   */
  @Override
  public boolean isContainerAlive(ContainerLivenessContext ctx) throws IOException {
    Launch launch = launches.get(ctx.getContainer().getContainerId());
    return (launch != null && launch.files.isWrapperRunning()) || super.isContainerAlive(ctx);
  }

  /** YARN calls this just before it signals a container to stop. */
  @Override
  public void deactivateContainer(ContainerId id) {
    super.deactivateContainer(id);
    launches.markStopping(id);
    Launch launch = launches.get(id);
    Path script = launchScripts.get(id);
    if (launch == null || script == null || Files.exists(launch.files.pid)) {
      return;
    }
    // `run` may wait for the daemon longer than YARN waits for a pid to signal. With no script to
    // copy, container-executor starts nothing.
    try {
      Files.deleteIfExists(Paths.get(script.toUri().getPath()));
    } catch (IOException e) {
      LOG.warn("Cannot keep {} from starting", id, e);
    }
  }

  /** Hadoop's own {@code app.json} is written first, so that it never depends on the daemon. */
  @Override
  public void updateYarnSysFS(Context context, String user, String appId, String spec)
      throws IOException {
    Push push = new Push(context, user, appId, spec);
    try {
      super.updateYarnSysFS(context, user, appId, spec);
    } catch (IOException e) {
      if (!isFeatureDisabled(e)) {
        LOG.warn("Cannot update Hadoop's own app.json of {}: {}", appId, e.getMessage());
      }
    }
    push.publish(settings.command, "--user=" + accountOf(user));
  }

  private static boolean isFeatureDisabled(IOException e) {
    return e.getCause() instanceof PrivilegedOperationException
        && ((PrivilegedOperationException) e.getCause()).getExitCode()
            == ExitCode.FEATURE_DISABLED.getExitCode();
  }

  /** The account that a user's containers run as. Hadoop keeps its own method for that private. */
  private String accountOf(String user) {
    if (UserGroupInformation.isSecurityEnabled()
        || !getConf().getBoolean(YarnConfiguration.NM_NONSECURE_MODE_LIMIT_USERS, true)) {
      return user;
    }
    return getConf()
        .get(
            YarnConfiguration.NM_NONSECURE_MODE_LOCAL_USER_KEY,
            YarnConfiguration.DEFAULT_NM_NONSECURE_MODE_LOCAL_USER);
  }
}
