"""Shell scripts as YARN containers, for the tests of both NodeManager plug-ins."""

import contextlib
import json
import os
import re
import signal
import tempfile
from pathlib import Path

import pytest

from rigs import is_alive
from rigs.cluster import SECURE
from rigs.scripted_master import ScriptedMaster
from trial_cluster import accounts, layout

VIEW = "/hadoop/yarn/sysfs"
IDLE = "echo ready; while :; do sleep 0.1; done\n"
# Hadoop's cgroup kills only the process that overflows, so the script has to end with it.
HOG = """exec awk 'BEGIN { s = "xxx"; for (i = 0; i < 26; i++) s = s s }'\n"""
NO_VIEW = {"A": "b"}
KILLED_EXCEEDED_PMEM = -104
BOTH_EXECUTORS = pytest.mark.parametrize("executor", ["default", pytest.param("linux", marks=SECURE)])


def start(cluster, script, **options):
    """Returns the application, its container and its node, once the script has said `ready`."""
    app, container = cluster.submit_script(script, **options)
    cluster.until(lambda: "ready" in cluster.output(container))
    return app, container, cluster.until(lambda: cluster.containers(app).get(container))


def outcome(cluster, app):
    """The exit status of the application's only container, and what YARN says of it."""
    diagnostics = cluster.wait_for_end(app)["diagnostics"]
    found = re.search(r"exited with +exitCode: (-?\d+)", diagnostics)
    assert found, diagnostics
    return int(found[1]), diagnostics


def after(gate):
    return f"echo ready; until [ -e {gate} ]; do sleep 0.1; done\n"


def limits(cluster, node, app, container):
    path = cluster.view(node, app) / "containers" / container / "limits.json"
    return json.loads(path.read_text())


def cgroups_of(pid):
    """Each controller's path. The v2 hierarchy has the name ""."""
    lines = [line.split(":", 2) for line in Path(f"/proc/{pid}/cgroup").read_text().split()]
    return {name: path for _, names, path in lines for name in names.split(",")}


def kernel_memory_limit(pid):
    """Read from the process's own cgroup, with no help from the daemon."""
    groups = cgroups_of(pid)
    if "memory" in groups:
        return int(Path(f"/sys/fs/cgroup/memory{groups['memory']}/memory.limit_in_bytes").read_text())
    return int(Path(f"/sys/fs/cgroup{groups['']}/memory.max").read_text())


def listed(cluster, node):
    """What the daemon knows of each container."""
    containers = json.loads(cluster.cli(node, "container", "list", "--json"))["containers"]
    return {container["id"]: container for container in containers}


@contextlib.contextmanager
def memory_enforced(cluster):
    """The daemons hold containers to the memory that YARN granted."""

    def configure(change):
        for node in cluster.nodes:
            config = node.dir / "daemon.toml"
            config.write_text(change(config.read_text()))
            if cluster.processes.get(node.daemon):
                cluster.cli(node, "upgrade")

    setting = "resources = { enforce_yarn_memory = true }\n"
    configure(lambda text: setting + text)
    try:
        yield
    finally:
        configure(lambda text: text.replace(setting, ""))


@contextlib.contextmanager
def daemons_stopped(cluster):
    for node in cluster.nodes:
        cluster.stop_process(node.daemon)
    yield
    for node in cluster.nodes:
        cluster.start_process(node.daemon)


@contextlib.contextmanager
def daemons_hung(cluster):
    """Every process of theirs is stopped, so calls and reads of the tree wait."""
    pids = [process["pid"] for node in cluster.nodes for process in cluster.status(node)["processes"]]
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        for pid in reversed(pids):
            os.kill(pid, signal.SIGCONT)


def assert_out_of_memory(cluster, app):
    status, diagnostics = outcome(cluster, app)
    assert status == KILLED_EXCEEDED_PMEM
    assert "out of memory (limit 64 MiB)" in diagnostics


def assert_limits_follow_a_resize(cluster, by_hadoop=False):
    master = ScriptedMaster(cluster, 128, resized=320)
    worker = master.wait_for_grant()
    master.tell("start")
    pid = cluster.until(lambda: cluster.pid_of(worker))
    cluster.until(lambda: kernel_memory_limit(pid) == 128 << 20)
    master.tell("resize")
    node = cluster.containers(master.app)[worker]
    cluster.until(
        lambda: int(cluster.nm(node, f"/containers/{worker}")["container"]["totalMemoryNeededMB"]) == 320
    )
    # Hadoop rewrites its cgroups only when a container is promoted or demoted.
    enforced = (128 if by_hadoop else 320) << 20
    cluster.until(lambda: kernel_memory_limit(pid) == enforced)
    cluster.until(lambda: limits(cluster, node, master.app, worker)["memory_bytes"] == enforced)


def assert_containers_are_recovered(cluster):
    gates = shared_dir(cluster)
    down, back = gates / "down", gates / "back"
    ends_unseen = start(cluster, f"{after(down)}exit 7")
    overflows_unseen = start(cluster, f"{after(down)}{HOG}", memory=64)
    ends_later = start(cluster, f"{after(back)}cat {VIEW}/node.json && exit 9")
    overflows_later = start(cluster, f"{after(back)}{HOG}", memory=64)
    is_killed_later = start(cluster, f"trap 'echo term; exit' TERM\n{IDLE}")
    unseen = [cluster.pid_of(container) for _, container, _ in (ends_unseen, overflows_unseen)]

    stop_node_managers(cluster)
    down.touch()
    cluster.until(lambda: not any(map(is_alive, unseen)))
    start_node_managers(cluster)

    assert outcome(cluster, ends_unseen[0])[0] == 7
    assert_out_of_memory(cluster, overflows_unseen[0])
    back.touch()
    assert outcome(cluster, ends_later[0])[0] == 9
    assert_out_of_memory(cluster, overflows_later[0])
    app, container, node = is_killed_later
    assert cluster.containers(app) == {container: node}
    cluster.kill(app)
    cluster.until(lambda: "term" in cluster.output(container))


def stop_node_managers(cluster):
    for node in cluster.nodes:
        if cluster.processes.get(node.node_manager):
            cluster.stop_process(node.node_manager, signal.SIGKILL)


def start_node_managers(cluster):
    for node in cluster.nodes:
        cluster.launch(node.node_manager)
    for node in cluster.nodes:
        cluster.wait_until_ready(node.node_manager)


@contextlib.contextmanager
def restart_node_managers(cluster, properties):
    """Other settings, without the wait for another cluster. The fixture restores the NodeManagers."""
    sites = {node.conf / "yarn-site.xml": (node.conf / "yarn-site.xml").read_text() for node in cluster.nodes}
    rows = "".join(f"<property><name>{k}</name><value>{v}</value></property>" for k, v in properties.items())
    earlier_apps = cluster.live_apps()
    stop_node_managers(cluster)
    try:
        for path, text in sites.items():
            path.write_text(text.replace("</configuration>", f"{rows}</configuration>"))
        start_node_managers(cluster)
        yield
        # These NodeManagers must remove the cgroups that they made.
        for app in cluster.live_apps() - earlier_apps:
            cluster.kill(app)
            cluster.until(lambda app=app: not cluster.containers(app))
    finally:
        stop_node_managers(cluster)
        for path, text in sites.items():
            path.write_text(text)


def shared_dir(cluster, user="alice"):
    """A new directory for a job. On a secure cluster, its user cannot reach pytest's."""
    (cluster.dir / "tmp").mkdir(exist_ok=True)
    path = Path(tempfile.mkdtemp(dir=cluster.dir / "tmp"))
    if cluster.options.secure:
        accounts.give(path, user, 0o700)
    return path


class ShellJob:
    """A container on a secure cluster that runs whatever the test hands it."""

    def __init__(self, cluster, user, **options):
        self.cluster, self.user, self._inbox = cluster, user, shared_dir(cluster, user)
        script = f"""cd {self._inbox}; echo ready
            while :; do
                until [ -e command ]; do sleep 0.05; done
                mv command taken; bash taken >output 2>&1; echo $? >code; mv code ended
            done"""
        self.app, self.container, self.node = start(cluster, script, user=user, **options)

    def run(self, command):
        """Returns the exit code, and both streams."""
        draft, ended = self._inbox / "draft", self._inbox / "ended"
        draft.write_text(f"export YARN_SYSFS_DIR={self.node.sysfs_dir}\n{command}")
        draft.rename(self._inbox / "command")
        self.cluster.until(ended.exists)
        code = int(ended.read_text())
        ended.unlink()
        return code, (self._inbox / "output").read_text()

    def output(self, command):
        """The command must succeed."""
        code, output = self.run(command)
        assert code == 0, output
        return output


def shell(cluster, tmp_path, script, *flags):
    """Runs a distributed shell to its end. Returns the client's result and the application."""
    if layout.release(cluster.options.hadoop_version) < (3, 4):
        pytest.skip("Maven Central has no distributed shell that this release can launch")
    path = tmp_path / "script.sh"
    path.write_text(script)
    done = cluster.tool("dshell", "-shell_script", str(path), *flags, check=False)
    found = re.search(r"Submitted application (\S+)", done.stdout)
    assert found, done.stdout
    return done, found[1]


def workers(cluster, app):
    master = cluster.attempts(app)[0]["containerId"]
    logged = {path.name for node in cluster.nodes for path in node.container_logs.glob(f"{app}/*")}
    return sorted(logged - {master})
