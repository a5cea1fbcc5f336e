"""What the plug-in adds to a stock NodeManager, and what it must leave as it was."""

import subprocess
import sys

import pytest

from rigs.script_jobs import (
    IDLE,
    VIEW,
    after,
    assert_limits_follow_a_resize,
    cgroups_of,
    memory_enforced,
    outcome,
    start,
)
from trial_cluster import ClusterError


@pytest.mark.parametrize(
    ("env", "wanted"),
    [
        ({"YARN_CONTAINER_RUNTIME_YARN_SYSFS": "true"}, True),
        ({"YARN_CONTAINER_RUNTIME_YARN_SYSFS_ENABLE": "TRUE"}, True),
        ({"YARN_CONTAINER_RUNTIME_YARN_SYSFS": "false"}, False),
        ({"OTHER": "true"}, False),
    ],
)
def test_a_view_is_by_request_and_limits_are_for_all(cluster, env, wanted):
    _, container, _ = start(cluster, f"ls {VIEW}\n{IDLE}", env=env)
    assert ("node.json" in cluster.output(container).split()) == wanted
    cluster.until(lambda: f"/c-{container}" in str(cgroups_of(cluster.pid_of(container))))


def test_the_environment_arrives_unchanged(cluster):
    env = {"ODD": "it's  a; b & c *", "PATH": "/nowhere"}
    app, container = cluster.submit_script('echo "$ODD|$PATH|${PWD##*/}|$JVM_PID"', env=env)
    assert outcome(cluster, app)[0] == 0
    odd, path, directory, pid = cluster.output(container).strip().split("|")
    assert (odd, path, directory) == (env["ODD"], f"{cluster.dir}/bin:/usr/bin:/bin:/nowhere", container)
    assert pid.isdigit()


def test_a_thread_dump_request_arrives_as_sigquit(cluster):
    # The NodeManager's children start with SIGQUIT blocked. A JVM unblocks it; a shell does not.
    program = "import signal; print('ready'); print(signal.sigwait([signal.SIGQUIT]).name)"
    script = f'grep SigIgn /proc/self/status; {sys.executable} -uc "{program}"; sleep 600'
    app, container, _ = start(cluster, script)
    cluster.rm(f"/containers/{container}/signal/OUTPUT_THREAD_DUMP", "POST")
    cluster.until(lambda: "SIGQUIT" in cluster.output(container))
    assert container in cluster.containers(app)
    ignored = int(cluster.output(container).split()[1], 16)
    assert ignored & 0x7FFFFFFF == 0


def test_a_container_outlives_its_daemon_and_keeps_its_exit_code(cluster, tmp_path):
    app, _, node = start(cluster, f"{after(tmp_path / 'gate')}exit 7")
    cluster.stop_process(node.daemon)
    (tmp_path / "gate").touch()
    assert outcome(cluster, app)[0] == 7


def test_hadoops_sysfs_route_on_the_nodemanager_reaches_the_view(cluster):
    app, _, node = start(cluster, IDLE)
    user = cluster.app(app)["user"]
    document = '{"name": "caf\u00e9 $(date)",  "components": []}'.encode()
    cluster.nm(node, f"/yarn/sysfs/{user}/{app}", "PUT", document)
    assert (cluster.view(node, app) / "app.json").read_bytes() == document

    for path, body in [
        (f"somebody/{app}", b"{}"),
        (f"{user}/application_1_0001", b"{}"),
        (f"{user}/--help", b"{}"),
        (f"{user}/{app}", b'{"cut": '),
    ]:
        with pytest.raises(ClusterError, match=": 50[03] "):
            cluster.nm(node, f"/yarn/sysfs/{path}", "PUT", body)
    assert (cluster.view(node, app) / "service.json").read_bytes() == document


def test_limits_follow_a_resize(cluster):
    with memory_enforced(cluster):
        assert_limits_follow_a_resize(cluster)


@pytest.mark.parametrize(
    ("key", "value"), [("binary", "/no/such"), ("dir", "relative"), ("daemon-wait", "soon")]
)
def test_a_bad_setting_stops_the_nodemanager_and_is_named(cluster, key, value):
    key = f"yarn.nodemanager.sysfs.{key}"
    command = cluster.java(
        "org.apache.hadoop.yarn.server.nodemanager.NodeManager",
        "-Dyarn.nodemanager.recovery.enabled=false",
        f"-D{key}={value}",
        node=cluster.nodes[0],
    )
    done = subprocess.run(command, check=False, capture_output=True, text=True, timeout=120)
    assert done.returncode != 0
    assert any(key in line and f'"{value}"' in line for line in done.stderr.splitlines())
