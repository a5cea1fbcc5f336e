package io.github.yarnsysfs.client;

import java.util.ArrayList;
import java.util.List;

/** Describes the member that {@link Registrar#join(Join)} makes. The daemon chooses what is left out. */
public final class Join {
  final List<String> flags = new ArrayList<>();

  public Join(String component) {
    flags.add("--component=" + component);
  }

  /** Takes this index, or fails. */
  public Join index(int index) {
    return with("--index=" + index);
  }

  public Join ip(String ip) {
    return with("--ip=" + ip);
  }

  public Join port(String name, int port) {
    return with("--port=" + name + "=" + port);
  }

  /** Asks for any free port. {@link Member#ports} has its number. */
  public Join autoPort(String name) {
    return with("--port=" + name + "=auto");
  }

  /** Stays listed, as {@code STOPPED}, when this JVM ends. */
  public Join keep() {
    return with("--keep");
  }

  /** Is unready until {@link Registrar#setReady}. */
  public Join unready() {
    return with("--unready");
  }

  private Join with(String flag) {
    flags.add(flag);
    return this;
  }
}
