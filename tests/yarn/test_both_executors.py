"""What holds under the plug-in for the default executor, and under that for LinuxContainerExecutor."""

import contextlib
import re
import threading

import pytest

from rigs import is_alive
from rigs.operating import findings
from rigs.script_jobs import (
    BOTH_EXECUTORS,
    HOG,
    IDLE,
    KILLED_EXCEEDED_PMEM,
    NO_VIEW,
    VIEW,
    after,
    assert_containers_are_recovered,
    cgroups_of,
    daemons_hung,
    daemons_stopped,
    kernel_memory_limit,
    limits,
    listed,
    memory_enforced,
    outcome,
    restart_node_managers,
    shared_dir,
    shell,
    start,
)
from trial_cluster import site

pytestmark = BOTH_EXECUTORS

STOCK_DEFAULT_EXECUTOR = "org.apache.hadoop.yarn.server.nodemanager.DefaultContainerExecutor"
# Holds 96 MiB until the command that follows it has ended.
OVERRUN = "{ head -c 96M /dev/zero; %s; } | tail >/dev/null"


def test_exit_codes_reach_yarn_and_leave_the_node_healthy(cluster, executor):
    # Hadoop takes 22 and 24 for a broken container-executor.
    cases = {f"exit {code}": code for code in (0, 7, 22, 24, 125)}
    cases |= {"kill -TERM 0": 143, "kill -KILL 0": 137}
    apps = {script: cluster.submit_script(script)[0] for script in cases}
    outcomes = {script: outcome(cluster, app) for script, app in apps.items()}
    assert {script: status for script, (status, _) in outcomes.items()} == cases
    assert not any("memory" in diagnostics for _, diagnostics in outcomes.values())
    assert all(cluster.nm(node, "/info")["nodeInfo"]["nodeHealthy"] for node in cluster.nodes)


def test_a_failed_job_with_no_view_runs_once(cluster, executor):
    runs = shared_dir(cluster) / "runs"
    app, container = cluster.submit_script(f"echo ran >>{runs}; ls {VIEW}; exit 125", env=NO_VIEW)
    assert outcome(cluster, app)[0] == 125
    assert (runs.read_text(), cluster.output(container)) == ("ran\n", "")


def test_a_stopped_container_gets_one_sigterm_and_its_time_before_sigkill(cluster, executor):
    # The shell above this one dies of the TERM at once, and container-executor ends with it.
    app, container, _ = start(cluster, f"echo $$; trap 'echo term; sleep 0.05; echo later' TERM\n{IDLE}")
    pid = int(cluster.output(container).split()[0])
    cluster.kill(app)
    cluster.until(lambda: not is_alive(pid))
    assert cluster.output(container).split()[1:] == ["ready", "term", "later"]


def test_the_daemons_stop_reaches_the_job_as_sigterm(cluster, executor):
    app, container, node = start(cluster, f"trap 'echo term; exit' TERM\n{IDLE}")
    cluster.cli(node, "container", "stop", container)
    assert outcome(cluster, app)[0] == 143
    cluster.until(lambda: cluster.output(container).split() == ["ready", "term"])


def test_a_process_that_left_the_session_ends_with_its_container(cluster, executor):
    app, container = cluster.submit_script("setsid sleep 600 & echo $!; sleep 0.2")
    assert outcome(cluster, app)[0] == 0
    cluster.until(lambda: not is_alive(int(cluster.output(container))))


def test_a_restarted_nodemanager_takes_its_containers_back(cluster, executor):
    with memory_enforced(cluster):
        assert_containers_are_recovered(cluster)


def test_a_job_over_its_memory_runs_on_and_is_named(cluster, executor):
    gate = shared_dir(cluster) / "gate"
    script = "echo ready; " + OVERRUN % f"until [ -e {gate} ]; do sleep 0.1; done"
    app, container, node = start(cluster, script, memory=64)
    assert cluster.until(lambda: listed(cluster, node)[container]["memory_overrun_bytes"]) > 64 << 20
    assert limits(cluster, node, app, container)["not_enforced"] == ["memory"]
    gate.touch()
    assert outcome(cluster, app)[0] == 0


@pytest.mark.parametrize("away", [daemons_stopped, daemons_hung])
def test_a_plain_job_starts_without_the_daemon_and_is_adopted_later(cluster, executor, away):
    marks = shared_dir(cluster)
    earlier = start(cluster, f"{after(marks / 'end')}exit 5", env=NO_VIEW)
    with memory_enforced(cluster):
        with away(cluster):
            with_view, _ = cluster.submit_script(f"touch {marks}/ran")
            short, _ = cluster.submit_script(f"echo ran >>{marks}/runs; exit 7", env=NO_VIEW)
            script = f"setsid sleep 600 & echo $!; trap 'echo term; exit' TERM\n{IDLE}"
            app, container, node = start(cluster, script, env=NO_VIEW, memory=192)
            hog = start(cluster, f"{after(marks / 'grow')}{HOG}", env=NO_VIEW, memory=64)
            hadoops = {
                name: path
                for name, path in cgroups_of(cluster.pid_of(container)).items()
                if "/hadoop-yarn/" in path
            }
            (marks / "end").touch()
            assert (outcome(cluster, earlier[0])[0], outcome(cluster, short)[0]) == (5, 7)
            status, diagnostics = outcome(cluster, with_view)
            assert status == 125 and re.search(r"daemon.*sysfs/api\.sock", diagnostics), diagnostics

        stray = int(cluster.output(container).split()[0])
        cluster.until(lambda: kernel_memory_limit(stray) == 192 << 20)
        assert hadoops.items() <= cgroups_of(stray).items()
        assert listed(cluster, node)[container]["state"] == "running"
        cluster.cli(node, "container", "stop", "--grace", "2", container)
        assert outcome(cluster, app)[0] == 143 and "term" in cluster.output(container) and not is_alive(stray)

        cluster.until(lambda: any(cluster.dir.glob(f"node*/local/nmPrivate/*/{hog[1]}/*.sysfs-adopted")))
        (marks / "grow").touch()
        assert outcome(cluster, hog[0])[0] == KILLED_EXCEEDED_PMEM
    assert (marks / "runs").read_text() == "ran\n" and not (marks / "ran").exists()


def test_a_launch_that_wants_a_view_waits_for_the_daemon_unless_yarn_withdraws_it(cluster, executor):
    marks = shared_dir(cluster)
    with daemons_stopped(cluster):
        withdrawn, first = cluster.submit_script(f"touch {marks}/ran")
        waiting, second = cluster.submit_script(f"cat {VIEW}/node.json && exit 9")
        cluster.until(
            lambda: first in cluster.containers(withdrawn) and second in cluster.containers(waiting)
        )
        cluster.rm(f"/apps/{withdrawn}/state", "PUT", {"state": "KILLED"})
        cluster.until(lambda: not cluster.containers(withdrawn))
    assert outcome(cluster, waiting)[0] == 9
    assert not (marks / "ran").exists()


def plugin_check(cluster):
    (check,) = findings([cluster.binary, "doctor", "--dir", cluster.nodes[0].sysfs_dir])["plug-in"]
    return check


def test_doctor_finds_the_plugin_and_the_nodemanager_says_that_it_sends_back(cluster, executor):
    assert plugin_check(cluster)["verdict"] == "ok"
    url = f"{cluster.nodes[0].url}/conf?name=yarn.nodemanager.sysfs.sends-back"
    assert cluster.web.request("GET", url)["property"]["value"] == "true"


@contextlib.contextmanager
def stock_hadoop(cluster):
    stock = site.STOCK_LINUX_EXECUTOR if cluster.options.secure else STOCK_DEFAULT_EXECUTOR
    with restart_node_managers(cluster, {"yarn.nodemanager.container-executor.class": stock}):
        assert plugin_check(cluster)["verdict"] == "failed"
        with daemons_stopped(cluster):
            yield


def daemons_healthy(cluster):
    return contextlib.nullcontext()


@contextlib.contextmanager
def daemons_upgrading(cluster):
    done, codes = threading.Event(), []

    def upgrade():
        while not done.wait(1):
            codes.extend(cluster.sysfs(node, "upgrade").returncode for node in cluster.nodes)

    thread = threading.Thread(target=upgrade)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
    assert set(codes) == {0}


@contextlib.contextmanager
def daemons_uninstalled(cluster):
    command = cluster.dir / "bin" / "yarn-sysfs"
    with daemons_stopped(cluster):
        removed = command.rename(command.with_name("removed"))
        try:
            yield
        finally:
            removed.rename(command)


@pytest.mark.long
@pytest.mark.timeout(900)
@pytest.mark.cluster(
    rm_ha=False,
    hdfs_ha=False,
    manifest=None,
    properties={"yarn.nodemanager.aux-services": "mapreduce_shuffle"},
)
@pytest.mark.parametrize(
    "state",
    [daemons_healthy, daemons_stopped, daemons_hung, daemons_upgrading, daemons_uninstalled, stock_hadoop],
)
def test_ordinary_jobs_end_as_on_stock_hadoop(cluster, executor, state):
    """Stock Hadoop is one of the states, so it shows that the expected ends are Hadoop's."""
    with state(cluster):
        scripts = {"exit 7": 7, "kill -KILL 0": 137, OVERRUN % "sleep 25": 0}
        apps = {script: cluster.submit_script(script, env=NO_VIEW, memory=64)[0] for script in scripts}

        rows = f"rows-{state.__name__}"
        # With one attempt for each, no failure hides behind a retry.
        once = ["-Dmapreduce.map.maxattempts=1", "-Dmapreduce.am.max-attempts=1"]
        report = cluster.tool("examples", "teragen", *once, "-Dmapreduce.job.maps=2", "100", rows).stdout
        job = re.search(r"Submitted application (\S+)", report)[1]
        assert cluster.wait_for_end(job)["finalStatus"] == "SUCCEEDED", report
        # Its master runs over this size, which is the client's own default.
        done, app = shell(
            cluster, shared_dir(cluster), "true", "-num_containers", "2", "-master_memory", "100"
        )
        assert done.returncode == 0 and len(cluster.attempts(app)) == 1, done.stdout

        assert {script: outcome(cluster, app)[0] for script, app in apps.items()} == scripts
