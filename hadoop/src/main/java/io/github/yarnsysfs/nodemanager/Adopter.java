package io.github.yarnsysfs.nodemanager;

import java.io.IOException;
import java.nio.file.Files;
import java.util.Collection;
import java.util.Collections;
import java.util.Set;
import java.util.WeakHashMap;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Hands the daemon the containers that started without it. Run it again and again, on one thread. */
final class Adopter implements Runnable {
  private static final Logger LOG = LoggerFactory.getLogger(Adopter.class);

  private final SysfsCommand command;
  private final Collection<Launch> running;
  private final Set<Launch> logged = Collections.newSetFromMap(new WeakHashMap<>());

  Adopter(SysfsCommand command, Collection<Launch> running) {
    this.command = command;
    this.running = running;
  }

  @Override
  public void run() {
    for (Launch launch : running) {
      try {
        if (Files.exists(launch.files.adoption)) {
          adopt(launch);
        }
      } catch (IOException e) {
        if (logged.add(launch)) {
          LOG.warn("{} runs without the daemon for now: {}", launch.id(), e.getMessage());
        }
      }
    }
  }

  private void adopt(Launch launch) throws IOException {
    String pid = LaunchFiles.read(launch.files.pid);
    // The wrapper ends with the job, and after that the pid may be anybody's.
    if (pid.isEmpty() || !launch.files.isWrapperRunning()) {
      return;
    }
    command.call(launch.adoptArguments(pid));
    Files.move(launch.files.adoption, launch.files.adopted);
    LOG.info("The daemon has adopted {}", launch.id());
  }
}
