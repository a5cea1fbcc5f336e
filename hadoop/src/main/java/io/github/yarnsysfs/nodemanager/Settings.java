package io.github.yarnsysfs.nodemanager;

import java.io.IOException;
import java.util.Scanner;
import java.util.concurrent.TimeUnit;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.yarn.conf.YarnConfiguration;

/** What the NodeManager's configuration says about every launch. */
final class Settings {
  private static final String WAIT_KEY = "yarn.nodemanager.sysfs.daemon-wait";
  private static final long DEFAULT_WAIT_SECONDS = 10;
  /** From a launch's end to the NodeManager's TERM, with room for a busy node. */
  private static final long CLEANUP_DELAY_MS = 5000;

  final SysfsCommand command;
  /** How long a container that wants a view waits for the daemon. */
  final long waitSeconds;
  /** The time that YARN allows between TERM and KILL. */
  final long killDelayMs;
  /** How long a job's other processes may outlive its first, where the NodeManager ends them. */
  final long lingerMs;
  /** Read at the start, since the jar may be replaced or removed while the NodeManager runs. */
  final String wrapperTemplate;

  Settings(Configuration conf) throws IOException {
    command = new SysfsCommand(conf);
    waitSeconds = readWait(conf);
    killDelayMs =
        conf.getLong(
            YarnConfiguration.NM_SLEEP_DELAY_BEFORE_SIGKILL_MS,
            YarnConfiguration.DEFAULT_NM_SLEEP_DELAY_BEFORE_SIGKILL_MS);
    lingerMs = Math.max(killDelayMs, 0) + CLEANUP_DELAY_MS;
    try (Scanner whole = new Scanner(Settings.class.getResourceAsStream("wrapper.sh"), "UTF-8")) {
      wrapperTemplate = whole.useDelimiter("\\A").next();
    }
  }

  private static long readWait(Configuration conf) throws IOException {
    String fault = WAIT_KEY + " must be a time such as 10s, but is \"" + conf.get(WAIT_KEY) + "\"";
    try {
      long seconds = conf.getTimeDuration(WAIT_KEY, DEFAULT_WAIT_SECONDS, TimeUnit.SECONDS);
      if (seconds < 0) {
        throw new IOException(fault);
      }
      return seconds;
    } catch (NumberFormatException e) {
      throw new IOException(fault, e);
    }
  }
}
