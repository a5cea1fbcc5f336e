package io.github.yarnsysfs.auxservices;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.File;
import java.io.IOException;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CountDownLatch;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.service.Service;
import org.apache.hadoop.util.ReflectionUtils;
import org.apache.hadoop.util.ShutdownHookManager;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.api.AuxiliaryService;

/**
 * Runs one unmodified {@link AuxiliaryService}, making the calls that a NodeManager would. To the
 * daemon it is a program like any other: the {@code AUX_SERVICE_*} variables name its settings, its
 * events, and the files in which it reports readiness or failure.
 *
 * <p>With the argument {@code check} it only loads the class and its settings, so it can run beside an older version.
 */
public final class Host {
  private static final ObjectMapper JSON = new ObjectMapper();
  private static final int STOP_PRIORITY = 30;
  /** Tez's shuffle handler finds files through an allocator of its own, and deletes them. */
  private static final String TEZ_PACKAGE = "org.apache.tez.";

  private final Map<String, String> properties = new LinkedHashMap<>();
  private final List<String> classpath = new ArrayList<>();
  private final Configuration conf = new YarnConfiguration();
  private final Set<String> containers = new HashSet<>();
  private final JsonNode settings;
  private AuxiliaryService service;

  private Host(JsonNode settings) {
    this.settings = settings;
    JsonNode given = settings.path("properties");
    given.fieldNames().forEachRemaining(key -> properties.put(key, given.get(key).asText()));
    settings.path("classpath").forEach(entry -> classpath.add(entry.asText()));
  }

  /** The entry point that the daemon starts. */
  public static void main(String[] args) throws IOException {
    Host host = new Host(JSON.readTree(pathIn("AUX_SERVICE_CONFIG").toFile()));
    try {
      Class<? extends AuxiliaryService> type = host.load();
      host.configure();
      if (Arrays.asList(args).contains("check")) {
        System.exit(0);
      }
      host.start(type);
    } catch (Throwable failure) {
      failure.printStackTrace();
      String reason = Failures.describe(failure, host.className(), host.conf, host.properties.keySet());
      AtomicFile.write(pathIn("AUX_SERVICE_ERROR_FILE"), reason.getBytes(UTF_8));
      System.exit(1);
    }
    try {
      host.serve();
    } catch (Throwable failure) {
      failure.printStackTrace();
    }
    System.exit(1); // The service's own threads would keep the JVM alive, with nobody reading events.
  }

  private String className() {
    return properties.get("class.name").trim();
  }

  private Class<? extends AuxiliaryService> load() throws IOException, ReflectiveOperationException {
    ClassLoader loader =
        ServiceClass.loader(String.join(File.pathSeparator, classpath), properties.get("system.classes"));
    Thread.currentThread().setContextClassLoader(loader);
    conf.setClassLoader(loader);
    return ServiceClass.load(className(), loader);
  }

  private void configure() throws IOException {
    // Spark hides a failed start to spare the NodeManager. Here that would only hide it from the daemon.
    conf.setBoolean("spark.yarn.shuffle.stopOnFailure", true);
    properties.forEach(conf::set);
    LocalDirs.resolveUserName(conf, settings.get("daemon_user").asText());
    if (className().startsWith(TEZ_PACKAGE)) {
      new LocalDirs(conf).requireWritable(className());
    }
  }

  private void start(Class<? extends AuxiliaryService> type) {
    MetricsWriter.start(Paths.get(settings.get("metrics_file").asText()));
    service = ReflectionUtils.newInstance(type, conf);
    service.setAuxiliaryLocalPathHandler(new LocalDirs(conf));
    if (!"false".equalsIgnoreCase(properties.getOrDefault(YarnConfiguration.NM_RECOVERY_ENABLED, "").trim())) {
      service.setRecoveryPath(new org.apache.hadoop.fs.Path(pathIn("AUX_SERVICE_RECOVERY_DIR").toString()));
    }
    service.init(conf);
    service.start();
    ShutdownHookManager.get().addShutdownHook(service::stop, STOP_PRIORITY);
  }

  /** Returns when the service has stopped itself, or its events can no longer be read. */
  private void serve() throws IOException, InterruptedException {
    CountDownLatch ended = new CountDownLatch(1);
    service.registerServiceListener(changed -> ended.countDown());
    EventReader events = new EventReader(pathIn("AUX_SERVICE_EVENTS"), this::deliver);
    events.catchUp();
    if (!service.isInState(Service.STATE.STARTED)) {
      return;
    }
    AtomicFile.write(pathIn("AUX_SERVICE_READY_FILE"), Events.bytes(service.getMetaData()));
    Runnable follow =
        () -> {
          try {
            events.follow();
          } catch (IOException | InterruptedException e) {
            e.printStackTrace();
          } finally {
            ended.countDown();
          }
        };
    new Thread(follow, "events").start();
    ended.await();
  }

  /** As in a NodeManager, a callback's failure is only logged. */
  private void deliver(byte[] line) {
    JsonNode event;
    try {
      event = JSON.readTree(line);
    } catch (IOException e) {
      System.err.println("Skipped a damaged event"); // The parser's message would quote service data.
      return;
    }
    String kind = event.path("event").asText();
    String container = event.path("container").asText();
    if (kind.equals(Events.CONTAINER_STARTED) && !containers.add(container)) {
      return; // The daemon repeats events after a restart.
    } else if (kind.equals(Events.CONTAINER_ENDED)) {
      containers.remove(container);
    }
    try {
      Events.deliver(event, service);
    } catch (RuntimeException | LinkageError e) {
      System.err.println("The service failed on " + kind + " of " + event.path("app").asText());
      e.printStackTrace();
    }
  }

  private static Path pathIn(String variable) {
    return Paths.get(System.getenv(variable));
  }
}
