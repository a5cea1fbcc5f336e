"""`hadoop-setup` on real Hadoop that starts with nothing of ours."""

import concurrent.futures
import contextlib
import json
import os
import shlex
import signal
import subprocess

import pytest

from rigs import BIN, ROOT, draining, run
from rigs.cluster import SYSFS
from rigs.operating import build_package, findings
from trial_cluster import secure_site

SHUFFLE = "mapreduce_shuffle"
PROPERTIES = {"yarn.nodemanager.aux-services": SHUFFLE}
STOCK = {"plugin": False, "daemons": False, "manifest": None, "rm_ha": False, "hdfs_ha": False}
# A machine's cgroups are not those that the secure cluster gives its NodeManagers.
SECURE = {"secure": True, "properties": PROPERTIES | {"yarn.nodemanager.resource.cpu.enabled": "false"}}

pytestmark = [pytest.mark.cluster(**STOCK, properties=PROPERTIES), pytest.mark.timeout(900)]


class HeldJob:
    """A container that runs until it is told to end, and then must succeed."""

    def __init__(self, cluster, env):
        self.cluster, self.gate = cluster, cluster.dir / f"gate-{os.urandom(4).hex()}"
        read = "cat /hadoop/yarn/sysfs/node.json" if env else "true"
        script = f"set -e; {read}; echo began as $(id -un); until [ -e {self.gate} ]; do sleep 0.2; done"
        self.app, self.container = cluster.submit_script(f"{script}; {read}; echo ended", env)
        cluster.until(lambda: "began" in self.output() or self.app not in cluster.live_apps())
        assert "began" in self.output(), cluster.app(self.app)["diagnostics"]

    def output(self):
        return self.cluster.output(self.container)

    def finish(self):
        self.gate.touch()
        # It never registers as a master, so YARN reports the container's own code.
        assert "exitCode: 0" in self.cluster.wait_for_end(self.app)["diagnostics"]
        assert self.output().endswith("ended\n")


def node_managers_services(cluster, node):
    listed = (cluster.nm(node, "/auxiliaryservices")["services"] or {}).get("service", [])
    return {service["name"]: service["version"] for service in listed}


def wait_until_hosted(cluster, node):
    def hosted():
        services = cluster.machines[node].status()["aux_services"]["services"]
        return next((it for it in services if it["name"] == SHUFFLE and it["state"] == "running"), None)

    return cluster.until(hosted)["pid"]


def shuffle_pid(node):
    listening = run("ss", "-Hltnp", f"sport = :{13561 + node.number}").stdout
    return int(listening.split("pid=")[1].split(",")[0])


def assert_doctor_passes(machine):
    found = findings([*machine.enter, "yarn-sysfs", "doctor"])
    faults = [it for checks in found.values() for it in checks if it["verdict"] in ("warning", "failed")]
    assert not faults
    assert [found[name][0]["verdict"] for name in ("plug-in", "relays", "executor")] == ["ok"] * 3


def assert_stock(cluster, node, has_restarted=False):
    # That one is the NodeManager's child, and ends with it.
    cluster.machines[node].assert_nothing_is_left([] if has_restarted else ["yarn-sysfs aux relay "])
    assert shuffle_pid(node) == cluster.processes.get(node.node_manager).pid
    assert "BindException" not in cluster.processes.log(node.node_manager).read_text()
    assert (draining.labels(cluster, node), cluster.capacity(node)) == ([], (8192, 8))


def run_pi(cluster):
    report = cluster.tool("examples", "pi", "1", "10").stdout
    assert "Shuffled Maps =1" in report and "Failed Shuffles=0" in report and "FAILED" not in report


@contextlib.contextmanager
def undoing(machine, node):
    """The body runs while `--undo` waits for jobs, and must end them."""
    with subprocess.Popen(
        machine.setup_command(node.conf, "--undo"), stdout=subprocess.PIPE, text=True
    ) as undo:
        try:
            assert "waiting for the jobs" in undo.stdout.readline()
            assert "waiting for application_" in undo.stdout.readline()
            yield
            said = undo.stdout.read()
            assert undo.wait() == 0 and said.endswith("restart the NodeManager\n"), said
        finally:
            undo.kill()


@pytest.mark.parametrize("stock_cluster", [1], indirect=True, ids=["one-node"])
@pytest.mark.parametrize(
    "kind", ["plain", pytest.param("secure", marks=[pytest.mark.long, pytest.mark.cluster(**SECURE)])]
)
def test_one_command_and_one_restart_each_way(stock_cluster, kind):
    cluster, (node,) = stock_cluster, stock_cluster.nodes
    machine = cluster.machines[node]
    machine.install_package(node.host)
    if kind == "secure":
        # The trial cluster lacks Hadoop's native library.
        options = json.dumps([secure_site.NO_NATIVE_CHECKS])
        machine.sh(f"sed -i '/^manifest/a java_options = {options}' /etc/yarn-sysfs/config.toml")
    before = machine.files(node.conf, cluster.dir / "lib")

    job = HeldJob(cluster, {})
    assert "\nrestart the NodeManager" in machine.hadoop_setup(node.conf).stdout
    cluster.restart_node_managers()
    assert "restart" not in machine.hadoop_setup(node.conf, "--check").stdout
    assert node_managers_services(cluster, node)[SHUFFLE] == "yarn-sysfs-site"
    job.finish()

    assert wait_until_hosted(cluster, node) == shuffle_pid(node)
    cluster.until(lambda: not machine.status()["aux_services"].get("relay_error"))
    assert_doctor_passes(machine)
    run_pi(cluster)

    job = HeldJob(cluster, SYSFS)
    assert f"began as {'alice' if kind == 'secure' else 'yarn'}" in job.output()
    with undoing(machine, node):
        job.finish()
    assert machine.files(node.conf, cluster.dir / "lib") == before
    assert_stock(cluster, node)

    # This one starts under the plug-in, whose jar has gone, and ends without it.
    job = HeldJob(cluster, {})
    cluster.restart_node_managers()
    job.finish()
    assert_stock(cluster, node, has_restarted=True)
    if kind == "plain":
        run_pi(cluster)
    else:
        # Under Kerberos, the NodeManager's own shuffle needs the native library, so this job has no reducer.
        assert "completed successfully" in cluster.tool("examples", "teragen", "100", "rows").stdout


@contextlib.contextmanager
def between_maps_and_reduces(cluster):
    """The body runs while a job's maps have ended, and its reducer has not begun. No map may run again."""
    options = ["-Dmapreduce.job.reduce.slowstart.completedmaps=1"]
    with concurrent.futures.ThreadPoolExecutor() as pool:
        job = pool.submit(cluster.tool, "examples", "pi", *options, "1", "10")
        (app,) = cluster.until(cluster.live_apps)
        output = f"node*/local/usercache/*/appcache/{app}/output/*/file.out*"
        cluster.until(lambda: job.done() or list(cluster.dir.glob(output)))
        master = cluster.pid_of(cluster.master(app))
        os.killpg(master, signal.SIGSTOP)
        try:
            assert cluster.app(app)["progress"] < 60
            yield
        finally:
            os.killpg(master, signal.SIGCONT)
        report = job.result().stdout
    assert "Launched map tasks=1" in report and "Failed Shuffles=0" in report and "FAILED" not in report


@pytest.mark.long
@pytest.mark.cluster(properties=PROPERTIES | draining.PROPERTIES)
@pytest.mark.parametrize("stock_cluster", [1], indirect=True, ids=["one-node"])
def test_a_job_keeps_its_shuffle_through_both_and_a_shuffle_that_cannot_start_goes_back(stock_cluster):
    cluster, (node,) = stock_cluster, stock_cluster.nodes
    machine = cluster.machines[node]
    machine.install_package(node.host)
    config = machine.path("/etc/yarn-sysfs/config.toml")
    config.write_text(config.read_text().replace("[aux_services]", "[aux_services]\njava = '/bin/false'"))
    with between_maps_and_reduces(cluster):
        machine.hadoop_setup(node.conf)
        cluster.restart_node_managers()

    cluster.until(lambda: "relay" in node_managers_services(cluster, node).get(SHUFFLE, ""))
    cluster.until(lambda: node_managers_services(cluster, node).get(SHUFFLE) == "yarn-sysfs-site")
    assert shuffle_pid(node) == cluster.processes.get(node.node_manager).pid
    config.write_text(config.read_text().replace("\njava = '/bin/false'", ""))
    machine.hadoop_setup(node.conf)
    wait_until_hosted(cluster, node)

    # The job's reducer has no other node to run on, so the drain's label must wait for it.
    with contextlib.ExitStack() as later, between_maps_and_reduces(cluster):
        later.enter_context(undoing(machine, node))
    assert draining.LABEL in str(cluster.rm("/get-node-labels"))
    assert_stock(cluster, node)


@pytest.mark.long
def test_a_roll_of_the_bootstrap_script_sets_a_cluster_up_from_the_package(stock_cluster, scratch):
    cluster, key = stock_cluster, scratch / "key"
    package = build_package(scratch)
    run(BIN, "token", "create", key)
    branches = []
    for node, machine in cluster.machines.items():
        # The nodes share one loopback interface, and so cannot both have the packaged metrics service.
        machine.sh("install -D -m 644 <(echo '{\"services\": []}') /etc/yarn-sysfs/aux-services.json")
        command = [*machine.enter, ROOT / "hadoop/bootstrap", node.conf, key, package]
        branches.append(f"{node.host}) exec {shlex.join(map(str, command))} ;;")
    as_if_by_ssh = ["sh", "-c", f"case $0 in {' '.join(branches)} esac", "{host}"]
    access = ["--hadoop-conf", cluster.dir / "conf", "--token-file", key]

    def roll(*flags):
        state = ["--state-file", scratch / "roll.json", "--timeout", "3m"]
        said = run(BIN, "cluster", "roll", *access, *state, *flags, "--", *as_if_by_ssh, timeout=600).stdout
        assert "[2 of 2 done] the roll has finished" in said
        return [cluster.processes.get(node.node_manager) for node in cluster.nodes]

    node_managers = roll()
    assert [wait_until_hosted(cluster, node) for node in cluster.nodes] == list(
        map(shuffle_pid, cluster.nodes)
    )
    run(BIN, "cluster", "doctor", *access)
    HeldJob(cluster, SYSFS).finish()
    assert roll() == node_managers
    assert [cluster.capacity(node) for node in cluster.nodes] == [(8192, 8)] * 2
