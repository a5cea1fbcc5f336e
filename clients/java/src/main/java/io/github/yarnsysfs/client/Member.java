package io.github.yarnsysfs.client;

import java.net.InetSocketAddress;
import java.util.Collections;
import java.util.Map;
import java.util.NoSuchElementException;
import java.util.Optional;
import java.util.TreeMap;

/** An instance of a component: one line of {@code members}. */
public final class Member {
  private final String line;
  private final String[] fields;

  Member(String line) {
    this.line = line.trim();
    this.fields = this.line.split(" ");
  }

  public String component() {
    return fields[0];
  }

  /** Empty only for a published instance whose name ends in no number. */
  public Optional<Integer> index() {
    return field(1).map(Integer::valueOf);
  }

  public Optional<String> instance() {
    return field(2);
  }

  public Optional<String> hostname() {
    return field(3);
  }

  public Optional<String> ip() {
    return field(4);
  }

  /** Returns {@code READY}, {@code RUNNING_BUT_UNREADY} or {@code STOPPED}. */
  public String state() {
    return fields[5];
  }

  public boolean isReady() {
    return state().equals("READY");
  }

  public Map<String, Integer> ports() {
    Map<String, Integer> ports = new TreeMap<>();
    for (String pair : field(6).map(all -> all.split(",")).orElse(new String[0])) {
      String[] nameAndPort = pair.split("=");
      ports.put(nameAndPort[0], Integer.valueOf(nameAndPort[1]));
    }
    return Collections.unmodifiableMap(ports);
  }

  /** Returns where it serves the port of this name. */
  public InetSocketAddress address(String portName) {
    Integer port = ports().get(portName);
    Optional<String> host = ip().isPresent() ? ip() : hostname();
    if (port == null || !host.isPresent()) {
      throw new NoSuchElementException("no address for the port " + portName + " in: " + line);
    }
    return new InetSocketAddress(host.get(), port);
  }

  private Optional<String> field(int place) {
    return Optional.of(fields[place]).filter(value -> !value.equals("-"));
  }

  @Override
  public boolean equals(Object other) {
    return other instanceof Member && line.equals(((Member) other).line);
  }

  @Override
  public int hashCode() {
    return line.hashCode();
  }

  @Override
  public String toString() {
    return line;
  }
}
