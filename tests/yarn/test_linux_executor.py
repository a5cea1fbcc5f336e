"""The plug-in for LinuxContainerExecutor. Set CONTAINER_EXECUTOR to use Hadoop's real program."""

import contextlib
import json
import os
import re
import shutil
from pathlib import Path

import pytest

import rigs
from rigs.cluster import SECURE, SYSFS
from rigs.docker import IMAGE
from rigs.operating import findings
from rigs.script_jobs import (
    HOG,
    VIEW,
    ShellJob,
    after,
    assert_containers_are_recovered,
    assert_limits_follow_a_resize,
    assert_out_of_memory,
    cgroups_of,
    kernel_memory_limit,
    listed,
    memory_enforced,
    outcome,
    restart_node_managers,
    shared_dir,
    start,
    start_node_managers,
    stop_node_managers,
)
from trial_cluster import accounts, cgroups

pytestmark = SECURE

NM = "yarn.nodemanager"
DOCKER_IMAGE = "trial/shell"
DOCKER_SITE = {
    f"{NM}.runtime.linux.allowed-runtimes": "default,docker",
    f"{NM}.runtime.linux.docker.default-container-network": "none",
    f"{NM}.runtime.linux.docker.capabilities": "none",
}
DOCKER_ENV = {"YARN_CONTAINER_RUNTIME_TYPE": "docker", "YARN_CONTAINER_RUNTIME_DOCKER_IMAGE": DOCKER_IMAGE}
needs_hadoops_cgroups = pytest.mark.skipif(not cgroups.can_delegate(), reason="they need cgroup v1")


def assert_limits_and_usage_are_true(cluster, hadoops):
    """`hadoops` are the controllers that Hadoop enforces. The kernel's files are the truth."""
    job = ShellJob(cluster, "alice", memory=192, vcores=1)
    pid = cluster.pid_of(job.container)
    groups = cgroups_of(pid)
    assert {name for name in ("cpu", "memory") if "/hadoop-yarn/" in groups[name]} == hadoops
    job.output("head -c 64M /dev/zero | tail >/dev/null; for ((i = 0; i < 200000; i++)); do :; done")

    def read(name):
        return json.loads(job.output(f"cat {VIEW}/containers/{job.container}/{name}"))

    enforced = read("limits.json")
    assert set(enforced.get("enforced_by_hadoop", [])) & {"cpu", "memory"} == hadoops
    assert enforced["memory_bytes"] == kernel_memory_limit(pid) == 192 << 20
    shares = int(Path(f"/sys/fs/cgroup/cpu{groups['cpu']}/cpu.shares").read_text())
    assert enforced["cpu_weight"] == round(shares * 100 / 1024)
    cluster.until(lambda: read("usage.json")["memory_peak_bytes"] >= 64 << 20)
    usage = read("usage.json")
    assert usage["cpu_usec"] > 100_000 and usage["pids"] >= 2


@needs_hadoops_cgroups
def test_hadoop_enforces_cpu_and_the_daemon_memory(cluster):
    with memory_enforced(cluster):
        assert_limits_and_usage_are_true(cluster, {"cpu"})
        assert_out_of_memory(cluster, cluster.submit_script(HOG, memory=64)[0])


@needs_hadoops_cgroups
def test_hadoop_enforces_both(cluster):
    with restart_node_managers(cluster, {f"{NM}.resource.memory.enabled": True}):
        assert_limits_and_usage_are_true(cluster, {"cpu", "memory"})
        assert_out_of_memory(cluster, cluster.submit_script(HOG, memory=64)[0])
        survivor, _ = cluster.submit_script("tail /dev/zero; sleep 2; exit 0", memory=64)
        assert outcome(cluster, survivor)[0] == 0


@needs_hadoops_cgroups
def test_the_daemon_enforces_both_but_leaves_a_docker_launch_to_hadoop(cluster):
    properties = {f"{NM}.resource.cpu.enabled": False} | DOCKER_SITE
    with restart_node_managers(cluster, properties), memory_enforced(cluster):
        assert_limits_and_usage_are_true(cluster, set())
        # Neither program is set up for Docker here, so its own refusal shows that the call reached it.
        app, container = cluster.submit_script("true", env=DOCKER_ENV)
        assert re.search("unknown call|Feature disabled: docker", outcome(cluster, app)[1])
        assert not any(container in listed(cluster, node) for node in cluster.nodes)


@pytest.fixture
def hadoops_docker(cluster, engine):
    """Sets Hadoop's real container-executor up for the tests' own engine, which it returns."""
    # Hadoop starts its launch script with bash.
    recipe = f"FROM {IMAGE}\nRUN printf '#!/bin/sh\\nexec sh \"$@\"\\n' >/bin/bash && chmod 755 /bin/bash"
    engine.docker("build", "--network=none", "--tag", DOCKER_IMAGE, "-", input=recipe)
    # One of its calls ignores docker.binary. So the default path itself must lead to our engine.
    default_client = Path("/usr/bin/docker")
    client = shutil.copy(default_client, cluster.dir / "docker")
    script = cluster.dir / "docker-of-the-tests"
    script.write_text(f'#!/bin/sh\nexec {client} -H {engine.env["DOCKER_HOST"]} "$@"\n')
    script.chmod(0o755)
    config = cluster.dir / "etc" / "hadoop" / "container-executor.cfg"
    plain = config.read_text()
    docker = {"trusted.registries": "trial", "allowed.networks": "none"}
    docker |= {"allowed.ro-mounts": cluster.dir, "allowed.rw-mounts": cluster.dir}
    rows = "".join(f"  docker.{key}={value}\n" for key, value in docker.items())
    with contextlib.ExitStack() as undo:
        rigs.run("mount", "--bind", script, default_client)
        undo.callback(rigs.run, "umount", "--lazy", default_client)
        config.write_text(f"{plain}[docker]\n  module.enabled=true\n{rows}")
        undo.callback(config.write_text, plain)
        yield engine


@pytest.mark.long
@pytest.mark.skipif(not os.environ.get("CONTAINER_EXECUTOR"), reason="the stand-in has no Docker")
def test_a_docker_container_runs_and_is_recovered_with_no_daemon(cluster, hadoops_docker):
    gates = shared_dir(cluster)
    mounts = ",".join(f"{path}:{path}:ro" for path in (cluster.dir / "scripts", gates))
    env = DOCKER_ENV | {"YARN_CONTAINER_RUNTIME_DOCKER_MOUNTS": mounts}
    # With Hadoop's cgroups on, the engine would make its own at the top of the machine's hierarchies.
    properties = {f"{NM}.resource.cpu.enabled": False}
    # The launch script would list its directory with `find -ls`, which busybox lacks.
    properties[f"{NM}.log-container-debug-info.enabled"] = False
    with restart_node_managers(cluster, properties | DOCKER_SITE):
        for node in cluster.nodes:
            cluster.stop_process(node.daemon)
        app, container, _ = start(cluster, f"id -u; {after(gates / 'end')}exit 7", env=env)
        assert int(cluster.output(container).split()[0]) == accounts.UIDS["alice"]
        assert container in hadoops_docker.docker("ps").stdout
        stop_node_managers(cluster)
        start_node_managers(cluster)
        (gates / "end").touch()
        assert outcome(cluster, app)[0] == 7


@pytest.mark.long
@needs_hadoops_cgroups
@pytest.mark.parametrize("by_hadoop", [True, False])
def test_resizing_and_recovery_with_either_owner(cluster, by_hadoop):
    properties = {f"{NM}.resource.{name}.enabled": by_hadoop for name in ("cpu", "memory")}
    with restart_node_managers(cluster, properties), memory_enforced(cluster):
        assert_limits_follow_a_resize(cluster, by_hadoop)
        assert_containers_are_recovered(cluster)


@pytest.mark.long
def test_a_sites_priority_holds(cluster):
    priority = f"{NM}.container-executor.os.sched.priority.adjustment"
    with restart_node_managers(cluster, {priority: 5}):
        job = ShellJob(cluster, "alice")
        assert int(job.output("nice")) == min(int(rigs.run("nice").stdout) + 5, 19)


def test_a_view_comes_back_with_the_daemon(cluster):
    running = ShellJob(cluster, "alice")
    cluster.stop_process(running.node.daemon)
    cluster.start_process(running.node.daemon)
    cluster.until(lambda: running.run(f"cat {VIEW}/node.json")[0] == 0)


def test_a_services_master_pushes_and_a_failed_member_is_relaunched(cluster):
    runs = shared_dir(cluster) / "runs"
    service = json.loads((rigs.ROOT / "examples" / "sleeper.json").read_text()) | {"name": "relaunched"}
    (sleeper,) = service["components"]
    script = runs.with_name("member.sh")
    script.write_text(f"""
        echo $CONTAINER_ID $(id -un) $(ls {VIEW}/node.json) >>{runs}
        [ $(wc -l <{runs}) = 1 ] || exec sleep 600
        exit 1
    """)
    sleeper["number_of_containers"] = 1
    # With the spelling that makes the AM push, Hadoop's launch script fails when it is run again.
    configuration = {"env": SYSFS, "properties": {"yarn.service.container-failure.retry-interval-ms": "100"}}
    failing = {"name": "failing", "launch_command": f"/bin/bash {script}", "configuration": configuration}
    service["components"].append(sleeper | failing)
    cluster.services("", "POST", service)
    app = cluster.until(lambda: cluster.services("/relaunched").get("id"))
    cluster.until(lambda: len((rigs.content_of(runs) or "").splitlines()) == 2)
    first, second = runs.read_text().splitlines()
    assert first == second and first.split()[1:] == ["alice", f"{VIEW}/node.json"]

    # The daemons also ask the RM, so the file alone does not show that the AM's push works.
    master = cluster.master(app)
    cluster.until(lambda: "YARN sysfs synchronized" in cluster.output(master, "serviceam-err.txt"))
    assert "Error synchronize YARN sysfs" not in cluster.output(master, "serviceam-err.txt")
    document = cluster.view_in(first.split()[0]) / "app.json"
    assert json.loads(cluster.until(lambda: rigs.content_of(document)))["name"] == "relaunched"


def test_doctor_accepts_the_set_up(cluster):
    (check,) = findings([cluster.binary, "doctor", "--dir", cluster.nodes[0].sysfs_dir])["launcher"]
    assert check["verdict"] == "ok", check
