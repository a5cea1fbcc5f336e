package io.github.yarnsysfs.client;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.nio.file.StandardWatchEventKinds.ENTRY_CREATE;
import static java.nio.file.StandardWatchEventKinds.ENTRY_DELETE;
import static java.util.concurrent.TimeUnit.NANOSECONDS;
import static java.util.stream.Collectors.toList;

import java.io.IOException;
import java.net.InetSocketAddress;
import java.nio.file.AccessDeniedException;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.nio.file.WatchKey;
import java.nio.file.WatchService;
import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.TimeoutException;
import java.util.function.Consumer;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * One application's view. Any thread may use it. A wait outlasts a restart of the daemon, and ends
 * with {@link ApplicationRemovedException} when the application is removed.
 */
public final class View {
  private static final Duration FOREVER = Duration.ofDays(36_500);
  /** A daemon that is stopped and started makes a new mount, of which no watch hears. */
  private static final Duration RECHECK = Duration.ofSeconds(1);
  private static final Pattern SINCE = Pattern.compile("\"since\"\\s*:\\s*(\\d+)");

  private final Path path;

  public View(Path path) throws IOException {
    if (!Files.exists(path.resolve("node.json"))) {
      throw new NoSuchFileException(path.toString(), null, "there is no live view");
    }
    this.path = path;
  }

  /** Returns this container's view. */
  public static View find() throws IOException {
    return new View(Paths.get(System.getenv().getOrDefault("YARN_SYSFS_VIEW", "/hadoop/yarn/sysfs")));
  }

  /** Returns every member, ready or not, by component and then index. */
  public List<Member> members() throws IOException {
    return memberLines().stream().map(Member::new).collect(toList());
  }

  private List<String> memberLines() throws IOException {
    try {
      return Files.readAllLines(path.resolve("members"), UTF_8);
    } catch (NoSuchFileException absent) {
      requireView();
      throw absent;
    }
  }

  /** Returns since when this node has been out of touch with the others. Empty if the view is current. */
  public Optional<Instant> staleSince() throws IOException {
    Matcher since = SINCE.matcher(read("sync.json").orElse(""));
    return since.find() ? Optional.of(Instant.ofEpochMilli(Long.parseLong(since.group(1)))) : Optional.empty();
  }

  /** Returns the member that this container is. */
  public Optional<Member> me() throws IOException {
    Optional<String> named = Optional.ofNullable(System.getenv("YARN_SYSFS_INSTANCE"));
    Optional<String> own = named.isPresent() ? named : read("self/instance");
    // Only the lines that have the name are parsed, since there may be many thousands.
    return memberLines().stream()
        .filter(line -> own.isPresent() && line.contains(own.get()))
        .map(Member::new)
        .filter(member -> own.equals(member.instance()))
        .findAny();
  }

  /** Waits until at least {@code count} members of a component are ready, and returns those. */
  public List<Member> awaitMembers(String component, int count, Duration timeout)
      throws IOException, InterruptedException, TimeoutException {
    return await(
        count + " ready members of " + component,
        timeout,
        () -> {
          List<Member> ready = members();
          ready.removeIf(member -> !member.isReady() || !member.component().equals(component));
          return Optional.of(ready).filter(all -> all.size() >= count);
        });
  }

  /** Gives {@code listener} the members now and after each change, until the thread is interrupted. */
  public void watch(Consumer<List<Member>> listener) throws IOException, InterruptedException {
    List<Member> last = null;
    while (true) {
      List<Member> known = last;
      last = awaitForever(() -> Optional.of(members()).filter(members -> !members.equals(known)));
      listener.accept(last.stream().collect(toList()));
    }
  }

  /** Waits until {@code name} has an address. The ApplicationMaster's name is {@code am}. */
  public InetSocketAddress getAddress(String name) throws IOException, InterruptedException {
    return awaitForever(() -> readAddress(name));
  }

  /** Waits until {@code name} has an address other than {@code failed}, which may be null. */
  public InetSocketAddress getAddress(String name, InetSocketAddress failed, Duration timeout)
      throws IOException, InterruptedException, TimeoutException {
    String wanted = (failed == null ? "an address called " : "a new address for ") + name;
    return await(wanted, timeout, () -> readAddress(name).filter(address -> !address.equals(failed)));
  }

  private Optional<InetSocketAddress> readAddress(String name) throws IOException {
    if (name.contains("/") || name.matches("\\.*")) {
      throw new IllegalArgumentException("'" + name + "' cannot name an address");
    }
    return read("addresses/" + name)
        .map(
            text -> {
              int colon = text.lastIndexOf(':');
              return new InetSocketAddress(text.substring(0, colon), Integer.parseInt(text.substring(colon + 1)));
            });
  }

  private Optional<String> read(String name) throws IOException {
    try {
      return Optional.of(new String(Files.readAllBytes(path.resolve(name)), UTF_8).trim());
    } catch (NoSuchFileException absent) {
      requireView();
      return Optional.empty();
    }
  }

  private void requireView() throws IOException {
    // On the host, a daemon that stops takes the directory of all applications with it.
    Path applications = path.toAbsolutePath().resolve("../..").normalize();
    boolean hadDaemon = Files.exists(applications);
    try {
      Files.size(path.resolve("node.json"));
    } catch (NoSuchFileException absent) {
      throw hadDaemon && Files.exists(applications) ? new ApplicationRemovedException(path) : absent;
    }
  }

  private interface Probe<T> {
    Optional<T> look() throws IOException;
  }

  private <T> T awaitForever(Probe<T> probe) throws IOException, InterruptedException {
    try {
      return await("a change", FOREVER, probe);
    } catch (TimeoutException e) {
      throw new IOException(e);
    }
  }

  private <T> T await(String wanted, Duration timeout, Probe<T> probe)
      throws IOException, InterruptedException, TimeoutException {
    long began = System.nanoTime();
    try (WatchService changes = path.getFileSystem().newWatchService()) {
      // Closing a service that has watches takes milliseconds, so the first look has none.
      for (boolean isWatching = false; ; isWatching = true) {
        IOException failure = null;
        try {
          requireView();
          // Watching comes before reading, so that no change falls between the two.
          if (isWatching) {
            path.register(changes, ENTRY_CREATE, ENTRY_DELETE);
            path.resolve("addresses").register(changes, ENTRY_CREATE, ENTRY_DELETE);
          }
          Optional<T> found = probe.look();
          if (found.isPresent()) {
            return found.get();
          }
        } catch (ApplicationRemovedException | AccessDeniedException lasting) {
          throw lasting;
        } catch (IOException daemonIsAway) {
          failure = daemonIsAway;
        }
        Duration left = timeout.minusNanos(System.nanoTime() - began);
        if (left.isNegative() && failure != null) {
          throw failure;
        } else if (left.isNegative()) {
          throw new TimeoutException(path + " did not show " + wanted + " in " + timeout);
        }
        Duration pause = left.compareTo(RECHECK) < 0 ? left : RECHECK;
        WatchKey key = changes.poll(isWatching ? pause.toNanos() : 0, NANOSECONDS);
        if (key != null) {
          key.pollEvents();
          key.reset();
        }
      }
    }
  }
}
