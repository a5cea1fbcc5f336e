"""The daemon on a real Kerberized cluster, as the user yarn and with no Kerberos settings of its own."""

import json
import re
import time

import pytest

import rigs
from rigs import content_of
from rigs.aux_services import of_class, program
from rigs.cluster import SECURE, layout
from rigs.example_app import Example
from rigs.fake_yarn import write_site
from rigs.operating import findings
from trial_cluster import accounts

pytestmark = SECURE

TICKET_LIFE = 60
CREDENTIAL = re.compile(r"hadoop\.auth|t=kerberos|Negotiate \S|delegation=|YII[A-Za-z0-9+/]{40}")
SHUFFLE = of_class("mapreduce_shuffle", "1", "org.apache.hadoop.mapred.ShuffleHandler")


def on_all_nodes(cluster, probe):
    cluster.until(lambda: all(probe(node) for node in cluster.nodes))


def errors(cluster, node):
    status = cluster.status(node)
    sources = {source["name"]: source["error"] for source in status["yarn"]["sources"]}
    named = sources | {"manifest": status["aux_services"]["manifest"]["error"]}
    return {name: error for name, error in named.items() if error}


def running_versions(cluster, node):
    services = cluster.status(node)["aux_services"]["services"]
    return {service["name"]: service["version"] for service in services if service["state"] == "running"}


def write_manifest(cluster, *entries):
    cluster.put_file(layout.MANIFEST_PATH, json.dumps({"services": entries}).encode())
    wanted = {entry["name"]: entry["version"] for entry in entries}
    on_all_nodes(cluster, lambda node: running_versions(cluster, node) == wanted)


def reader_of_hdfs(cluster, version):
    """A service that starts only with a file from each of HDFS's protocols."""
    for name in ("rpc", "web"):
        cluster.put_file(f"/yarn-sysfs/{name}", f"{name} {version}".encode())
    web = cluster.url(cluster.active_namenode()).replace("https", "swebhdfs").replace("http", "webhdfs")
    files = [{"src_file": uri, "type": "STATIC"} for uri in ("rpc", f"{web}/yarn-sysfs/web")]
    check = " && ".join(f'grep -q "{name} {version}" "$AUX_SERVICE_FILES/{name}"' for name in ("rpc", "web"))
    return program("reader", version, check, configuration={"files": files})


def assert_no_credential_is_shown(cluster):
    for node in cluster.nodes:
        said = cluster.processes.log(node.daemon).read_text() + json.dumps(cluster.status(node))
        assert not CREDENTIAL.search(said)


def rediscover_across_a_failover(cluster):
    example = Example(cluster, "--rm-only")
    before = cluster.active_rm()
    cluster.fail_over_rm(wait_for_standby=False)
    assert cluster.active_rm() != before
    cluster.until(lambda: cluster.app(example.app)["state"] == "RUNNING")
    example.restart_master()
    example.check_reconnection("Kerberos, after a failover")
    cluster.kill(example.app)
    on_all_nodes(cluster, lambda node: not cluster.view(node, example.app).exists())


def flex_a_service(cluster):
    spec = json.loads((rigs.ROOT / "examples" / "sleeper.json").read_text()) | {"name": "kerberized"}
    (sleeper,) = spec["components"]
    # Its master then pushes nothing, so the document can only come from the services API.
    del sleeper["configuration"]
    cluster.services("", "POST", spec)
    app = cluster.until(lambda: cluster.services("/kerberized").get("id"))
    node = cluster.until(lambda: cluster.containers(app).get(cluster.master(app)))
    members = cluster.view(node, app) / "components/sleeper"
    cluster.until(lambda: (content_of(members) or "").count("\n") == 2)
    cluster.services("/kerberized/components/sleeper", "PUT", {"number_of_containers": 3})
    cluster.until(lambda: content_of(members).count("\n") == 3)
    assert "yarn is a proxy user" in cluster.sysfs(node, "doctor").stdout
    cluster.kill(app)


def drain_a_node(cluster):
    app, container = cluster.submit_script("sleep 600", env={"A": "b"}, user="bob")
    node = cluster.until(lambda: cluster.containers(app).get(container))
    cluster.cli(node, "drain", "--no-wait")
    cluster.until(lambda: cluster.status(node)["yarn"]["placement"]["stopped"])
    for _ in range(2):
        later, placed = cluster.submit_script("sleep 600", env={"A": "b"})
        assert cluster.until(lambda a=later, c=placed: cluster.containers(a).get(c)) != node
    assert container in cluster.containers(app)
    cluster.kill(app)
    cluster.cli(node, "drain")
    cluster.cli(node, "undrain")
    cluster.until(lambda: cluster.capacity(node) == cluster.capacity(cluster.other(node)))


def shuffle_a_job(cluster):
    write_manifest(cluster, SHUFFLE)
    on_all_nodes(cluster, lambda node: "mapreduce_shuffle" in str(cluster.nm(node, "/auxiliaryservices")))
    report = cluster.tool("examples", "pi", "2", "10").stdout
    assert "Shuffled Maps =2" in report and "Failed Shuffles=0" in report
    assert "Estimated value of Pi is 3.8" in report


@pytest.fixture(autouse=True)
def leave_no_service(cluster):
    yield
    write_manifest(cluster)
    assert_no_credential_is_shown(cluster)


def test_a_master_is_rediscovered_across_a_failover(cluster):
    rediscover_across_a_failover(cluster)


def test_a_services_flex_is_fetched_as_its_owner(cluster):
    flex_a_service(cluster)


def test_a_drain_reaches_the_resource_manager(cluster):
    drain_a_node(cluster)


def test_a_manifest_and_its_files_come_from_secure_hdfs(cluster):
    write_manifest(cluster, reader_of_hdfs(cluster, "1"))


@pytest.mark.long
def test_mapreduce_runs_through_the_hosted_shuffle(cluster):
    shuffle_a_job(cluster)


def test_doctor_passes_an_admin_and_names_what_another_user_lacks(cluster, scratch):
    if not layout.has_services(cluster.options.hadoop_version):
        pytest.skip("with no services API, there is no proxy user to check")
    node = cluster.nodes[0]
    doctor = [*accounts.as_user("yarn"), cluster.binary, "doctor", "--dir", node.sysfs_dir]
    found = findings(doctor)
    verdicts = [check["verdict"] for name in ("yarn", "kerberos", "rights", "hdfs") for check in found[name]]
    assert verdicts == ["ok"] * 6, found

    config = scratch / "config.toml"
    config.write_text(
        f"hadoop_conf = '{node.conf}'\n[yarn]\nprincipal = 'bob'\nkeytab = '{cluster.kdc.keytab('bob')}'"
    )
    admin, proxy = findings([cluster.binary, "doctor", "--dir", scratch / "none", "--config", config])[
        "rights"
    ]
    assert (admin["verdict"], proxy["verdict"]) == ("failed", "failed")
    assert "add bob to yarn.admin.acl" in admin["fix"] and "hadoop.proxyuser.bob.hosts" in proxy["fix"]

    # A NodeManager's own user is an admin, whatever the list says.
    included = "".join(f"<include href='{node.conf}/{name}-site.xml'/>" for name in ("core", "yarn"))
    conf = write_site(scratch / "conf", {})
    (conf / "yarn-site.xml").write_text(
        f"<configuration>{included}<property name='yarn.admin.acl' value='x'/></configuration>"
    )
    found = findings([cluster.binary, "doctor", "--dir", scratch / "none", "--hadoop-conf", conf])
    assert found["rights"][0]["finding"] == "yarn is an admin of YARN"


def test_status_tells_when_the_resource_manager_hides_a_master(cluster, make_daemon):
    app, container = cluster.submit_script("sleep 600", env={"A": "b"})
    node = cluster.until(lambda: cluster.containers(app).get(container))
    config = f"[yarn]\nprincipal = 'bob'\nkeytab = '{cluster.kdc.keytab('bob')}'"
    daemon = make_daemon(config, ["--hadoop-conf", node.conf])
    cluster.until(lambda: f"hides the master of {app} from bob" in json.dumps(daemon.status()["yarn"]))
    assert daemon.view(app).exists()


@pytest.mark.long
@pytest.mark.timeout(1800)
@pytest.mark.cluster(https=True, ticket_life=TICKET_LIFE)
class TestHttpsAndShortTickets:
    def test_everything_works(self, cluster):
        write_manifest(cluster, reader_of_hdfs(cluster, "1"))
        for scenario in (flex_a_service, shuffle_a_job, rediscover_across_a_failover, drain_a_node):
            scenario(cluster)
        assert all(
            source["url"].startswith("https:")
            for source in cluster.status(cluster.nodes[0])["yarn"]["sources"]
        )

    def test_expiries_a_rotation_and_an_outage_fail_no_read(self, cluster):
        loop = "while read -r line </hadoop/yarn/sysfs/node.json; do echo read; sleep 0.05; done; echo failed"
        app, container = cluster.submit_script(loop)
        node = cluster.until(lambda: cluster.containers(app).get(container))
        write_manifest(cluster, reader_of_hdfs(cluster, "1"))
        on_all_nodes(cluster, lambda each: not errors(cluster, each))

        def state():
            files = {path: path.read_bytes() for path in cluster.view(node, app).iterdir() if path.is_file()}
            # Beside the services, it reports whether their manifest can be read.
            del files[cluster.view(node, app) / "aux-services.json"]
            return files, [service["pid"] for service in cluster.status(node)["aux_services"]["services"]]

        def stays_healthy(seconds):
            deadline = time.monotonic() + seconds
            while time.monotonic() < deadline:
                assert not errors(cluster, node)
                time.sleep(0.5)

        def logins():
            return cluster.processes.log("kdc").read_text().count(f"yarn/{node.host}@TRIAL.TEST for krbtgt")

        before, first_logins = state(), logins()
        stays_healthy(2 * TICKET_LIFE + 5)
        cluster.kdc.rotate(node)
        stays_healthy(TICKET_LIFE + 10)
        made = logins() - first_logins
        # The NodeManager logs in under the same name, and the daemon polls once a second.
        assert 3 <= made < 30

        cluster.stop_process("kdc")
        cluster.until(lambda: "cannot reach a KDC" in errors(cluster, node).get("node_manager", ""))
        # A new connection to HDFS needs a ticket too.
        cluster.stop_process("nn1")
        cluster.until(lambda: "manifest" in errors(cluster, node))
        assert state() == before

        cluster.start_process("kdc")
        cluster.start_process("nn1")
        on_all_nodes(cluster, lambda each: not errors(cluster, each))
        assert state() == before
        write_manifest(cluster, reader_of_hdfs(cluster, "2"))
        output = cluster.output(container).split()
        assert set(output) == {"read"} and container in cluster.containers(app)
        print(f"\n{len(output)} reads, none failed; {made} logins in {3 * TICKET_LIFE + 15} s", end="")
        cluster.kill(app)
        cluster.until(lambda: not cluster.view(node, app).exists())
