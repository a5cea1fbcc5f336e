import io.github.yarnsysfs.client.Join;
import io.github.yarnsysfs.client.Registrar;
import io.github.yarnsysfs.client.View;
import java.time.Instant;

/** Makes the call of the Java client that its argument names, and prints what it gets. */
final class ClientCalls {
  public static void main(String[] args) throws Exception {
    String call = args[0];
    View view = call.equals("join") || call.equals("default") ? null : View.find();
    System.out.println("open");
    if (call.equals("join")) {
      Join join = new Join("db").autoPort("sql").port("admin", 81).ip("192.0.2.5").index(4).keep();
      System.out.println(Registrar.find().join(join).ports().get("sql"));
    } else if (call.equals("default")) {
      System.out.println(Registrar.find().join(new Join("db")).ip().orElse("None"));
    } else if (call.equals("stale")) {
      System.out.println(view.staleSince().orElse(Instant.EPOCH).toEpochMilli());
    } else if (call.equals("address")) {
      System.out.println(view.getAddress("am").getPort());
    } else {
      view.watch(members -> {});
    }
  }
}
