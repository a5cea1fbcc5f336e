"""A drain while YARN or the state disk fails. YARN is a stand-in here."""

import contextlib
import json
import subprocess
from types import SimpleNamespace

import pytest

from rigs import NOBODY, as_user, require_programs, run, wait_until
from rigs.containers import loop_disk, running, show
from rigs.draining import LABEL
from rigs.fake_yarn import NodeManager, ResourceManager, app_id, container_id, write_site
from rigs.operating import findings, silent_yarn

FULL = {"memory": 8192, "vCores": 8}
ZERO = {"memory": 0, "vCores": 0}


class Scheduler(ResourceManager):
    """Has an empty node that can be resized, and a second node like it."""

    def __init__(self):
        self.size = FULL
        self.labelled = set()
        super().__init__()

    def node(self, node_id, size):
        report = {"id": node_id, "state": "RUNNING", "numContainers": 0, "usedMemoryMB": 0}
        report |= {"usedVirtualCores": 0, "availMemoryMB": (size or FULL)["memory"]}
        report["nodeLabels"] = [LABEL] if node_id in self.labelled else []
        return report | ({"totalResource": size} if size else {})

    def route(self, path):
        match path.removeprefix("/ws/v1/cluster/").split("/"):
            case ["nodes"]:
                return 200, {"nodes": {"node": [self.node("other:1", FULL)]}}
            case ["nodes", node_id]:
                return 200, {"node": self.node(node_id, self.size)}
            case ["nodes", _, "resource"]:
                self.size = self.posted["resource"]
                return 200, {}
            case ["nodes", node_id, "replace-labels"]:
                # The daemon sets a label only to change it.
                self.labelled ^= {node_id}
                return 200, b""
            case ["get-node-labels"]:
                return 200, {"nodeLabelInfo": [{"name": LABEL, "exclusivity": True}]}
            case ["scheduler"]:
                return 200, {"scheduler": {"schedulerInfo": {"type": "capacityScheduler"}}}
        return super().route(path)


class ConfiguredNodeManager(NodeManager):
    """Answers with `setting` for any key of its configuration."""

    setting = None

    def route(self, path):
        if path == "/conf" and self.setting:
            return 200, {"property": {"value": self.setting}}
        return super().route(path)


@pytest.fixture
def yarn(scratch, make_daemon):
    scheduler, manager = Scheduler(), ConfiguredNodeManager("127.0.1.1")
    site = {
        "yarn.resourcemanager.webapp.address": scheduler.address,
        "yarn.nodemanager.webapp.address": manager.address,
    }

    def start(config="", properties=None):
        flags = ["--hadoop-conf", write_site(scratch / "conf", site | (properties or {}))]
        daemon = make_daemon(f"{config}\n[yarn]\npoll_interval = 0.05", flags)
        wait_until(lambda: daemon.status()["yarn"]["node_id"])
        return daemon

    yield SimpleNamespace(rm=scheduler, nm=manager, start=start)
    scheduler.close()
    manager.close()


def report(daemon):
    return daemon.api("GET", "/v1/drain").body


def test_a_node_that_has_never_reached_yarn_is_not_empty(make_daemon, scratch):
    daemon = make_daemon(args=["--hadoop-conf", silent_yarn(scratch)])
    done = daemon.cli("drain", "--no-wait", "--json")
    assert not json.loads(done.stdout)["empty"] and "has not yet told its id" in done.stderr
    assert daemon.cli("undrain").stderr == ""


@pytest.mark.long
def test_the_command_fails_soon_after_a_deadline_that_yarn_does_not_confirm(make_daemon, scratch):
    daemon = make_daemon(args=["--hadoop-conf", silent_yarn(scratch)])
    done = daemon.cli("drain", "--timeout", "0", check=False)
    assert done.returncode == 1 and "drained" not in done.stdout and "has not confirmed" in done.stderr


def test_yarns_silence_takes_back_the_word_drained_and_fails_an_undrain(yarn):
    daemon = yarn.start()
    assert daemon.cli("drain").stdout == "drained: no container is left\n" and yarn.rm.size == ZERO
    for yarn.rm.fault in ["drop", (200, {}), (404, b"Not Found")]:
        assert not daemon.api("POST", "/v1/drain").body["empty"], yarn.rm.fault
    undrain = daemon.cli("undrain", check=False)
    assert undrain.returncode == 1 and "capacity is not back yet" in undrain.stderr

    daemon.kill("agent")
    yarn.rm.fault = None
    wait_until(lambda: yarn.rm.size == FULL and daemon.status()["yarn"]["placement"] is None)


def test_a_hadoop_that_cannot_resize_is_named(yarn):
    yarn.rm.size = None
    done = yarn.start().cli("drain", "--no-wait", "--json")
    assert not json.loads(done.stdout)["empty"] and "before Hadoop 3.3" in done.stderr


def test_applications_are_waited_for_until_the_nodemanager_says_that_they_have_ended(yarn):
    yarn.nm.run(1)
    daemon = yarn.start()
    assert json.loads(daemon.cli("drain", "--json").stdout)["applications"] == [app_id(1)]
    ask = "curl", "-s", "--unix-socket", daemon.dir / "api.sock", "http://localhost/v1/drain"
    strangers = json.loads(run(*as_user(NOBODY, *ask)).stdout)
    assert (strangers["application_count"], strangers["applications"]) == (1, [])

    yarn.nm.fault = "drop"
    with subprocess.Popen(
        daemon.command("drain", "--wait-applications"), stdout=subprocess.PIPE, text=True
    ) as drain:
        try:
            assert "it is not known which applications" in drain.stdout.readline() and drain.poll() is None
            yarn.nm.apps[app_id(1)]["state"] = "FINISHED"
            yarn.nm.fault = None
            assert drain.wait(30) == 0 and drain.stdout.read() == "drained: no container is left\n"
        finally:
            drain.kill()


def test_a_drain_names_the_containers_that_only_the_nodemanager_knows(yarn):
    yarn.nm.run(1, container_id(1))
    daemon = yarn.start()
    said = json.loads(daemon.cli("drain", "--no-wait", "--json").stdout)
    assert (said["remaining"], said["empty"]) == ([container_id(1)], False)
    ask = "curl", "-s", "--unix-socket", daemon.dir / "api.sock", "http://localhost/v1/drain"
    assert json.loads(run(*as_user(NOBODY, *ask)).stdout)["remaining"] == []


def test_a_node_that_would_keep_opportunistic_containers_is_neither_shrunk_nor_called_drained(yarn):
    daemon = yarn.start(
        properties={"yarn.resourcemanager.opportunistic-container-allocation.enabled": "true"}
    )
    done = daemon.cli("drain", "--no-wait", "--json")
    assert "opportunistic" in done.stderr and not json.loads(done.stdout)["empty"] and yarn.rm.size == FULL
    yarn.nm.setting = "true"
    done = daemon.cli("drain")
    assert (done.stdout, done.stderr, yarn.rm.size) == ("drained: no container is left\n", "", ZERO)


def test_the_label_follows_the_nodemanager_to_another_port(yarn):
    daemon = yarn.start(properties={"yarn.node-labels.enabled": "true"})
    daemon.cli("drain")
    assert yarn.rm.labelled == {yarn.nm.id}
    yarn.nm.id = f"{yarn.nm.host}:40000"
    daemon.kill("agent")
    wait_until(lambda: yarn.rm.labelled == {yarn.nm.id})
    daemon.cli("undrain")
    assert not yarn.rm.labelled


@pytest.mark.parametrize("source", ["distributed", "delegated-centralized"])
def test_where_labels_come_from_elsewhere_a_drain_shrinks_the_node_and_adds_none(yarn, source):
    properties = {"yarn.node-labels.enabled": "true", "yarn.node-labels.configuration-type": source}
    drained = yarn.start(properties=properties).cli("drain")
    assert source in drained.stderr and yarn.rm.size == ZERO
    assert not [path for path in yarn.rm.paths if "label" in path]


def test_a_label_that_no_drain_accounts_for_is_taken_off(yarn):
    yarn.rm.labelled = {yarn.nm.id}
    yarn.start(properties={"yarn.node-labels.enabled": "true"})
    wait_until(lambda: not yarn.rm.labelled, 60)


def test_doctor_compares_the_running_executor_with_the_site_files(yarn, scratch):
    key, plugin = "yarn.nodemanager.container-executor.class", "io.github.yarnsysfs.nodemanager.Sysfs"
    stock = "org.apache.hadoop.yarn.server.nodemanager.DefaultContainerExecutor"
    daemon = yarn.start()
    site_file = scratch / "conf" / "yarn-site.xml"
    plain = site_file.read_text()
    for configured, yarn.nm.setting, verdict in [
        (f"{plugin}ContainerExecutor", f"{plugin}ContainerExecutor", "ok"),
        (f"{plugin}ContainerExecutor", stock, "failed"),
        (f"{plugin}LinuxContainerExecutor", f"{plugin}ContainerExecutor", "failed"),
        (f"{plugin}ContainerExecutor", None, "warning"),
        (stock, stock, "warning"),
    ]:
        site_file.write_text(plain.replace("</conf", f"<property name='{key}' value='{configured}'/></conf"))
        (check,) = findings(daemon.command("doctor"))["plug-in"]
        assert check["verdict"] == verdict, check


@contextlib.contextmanager
def broken(disk, fault):
    if fault == "full":
        run("dd", "if=/dev/zero", f"of={disk}/filler", "bs=1k", check=False)
        mend = ["rm", disk / "filler"]
    elif fault == "read-only":
        run("mount", "-o", "remount,ro", disk)
        mend = ["mount", "-o", "remount,rw", disk]
    else:
        run("fsfreeze", "--freeze", disk)
        mend = ["fsfreeze", "--unfreeze", disk]
    try:
        yield
    finally:
        run(*mend)


@pytest.fixture
def disk(scratch, fault):
    path = scratch / "disk"
    path.mkdir()
    with contextlib.ExitStack() as stack:
        if fault == "stalled":
            require_programs("mkfs.ext4", "fsfreeze")
            device = stack.enter_context(loop_disk(scratch))
            run("mkfs.ext4", "-q", device)
            run("mount", device, path)
        else:
            run("mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", path)
        stack.callback(run, "umount", "--lazy", path)
        yield path


@pytest.mark.parametrize("fault", ["full", "read-only", pytest.param("stalled", marks=pytest.mark.long)])
def test_a_drain_works_on_a_bad_state_disk(disk, yarn, fault):
    daemon = yarn.start(f'state_dir = "{disk}/state"')
    with running(daemon, "job", "--app", "web"), broken(disk, fault):
        done = daemon.cli("drain", "--timeout", "0")
        assert (
            done.stdout.endswith("drained: no container is left\n")
            and "until the disk takes it" in done.stderr
        )
        assert (show(daemon, "job")["exit_code"], yarn.rm.size) == (143, ZERO)
        # A process that waits for a frozen disk cannot be killed.
        if fault != "stalled":
            daemon.kill("agent")
        assert report(daemon)["draining"]
        daemon.cli("undrain")
        assert yarn.rm.size == FULL
    wait_until(lambda: not daemon.status()["problems"])
    daemon.kill("agent")
    assert not report(daemon)["draining"]
