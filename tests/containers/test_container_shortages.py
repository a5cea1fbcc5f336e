"""Containers beside a process that cannot die, with few descriptors, and with a log that floods."""

import contextlib
import os
import resource
import signal
from pathlib import Path

import rigs
from rigs import children, is_alive, wait_until
from rigs.containers import cgroups_of, listed, made_for, require_v1, running, show


@contextlib.contextmanager
def frozen(pid):
    """On cgroup v1 a frozen process outlasts KILL, as one in a hung NFS call does."""
    rigs.require("freezer" in cgroups_of(), "this host does not mount the v1 freezer")
    cgroup = cgroups_of()["freezer"] / f"yarn-sysfs-test-{pid}"
    cgroup.mkdir()
    try:
        (cgroup / "cgroup.procs").write_text(str(pid))
        (cgroup / "freezer.state").write_text("FROZEN")
        wait_until(lambda: (cgroup / "freezer.state").read_text() == "FROZEN\n")
        yield
    finally:
        (cgroup / "freezer.state").write_text("THAWED")
        wait_until(lambda: not (cgroup / "tasks").read_text())
        cgroup.rmdir()


def logger_of(container):
    monitor = int(Path(f"/proc/{container['pid']}/stat").read_text().rpartition(")")[2].split()[1])
    [logger] = set(children(monitor)) - {container["pid"]}
    return logger


def test_a_process_that_cannot_die_is_reported_and_holds_up_nothing_else(daemon):
    with running(daemon, "job", command=["sh", "-c", "sleep 600 & wait"]) as job:
        cgroups = made_for(job["pid"])
        with frozen(wait_until(lambda: children(job["pid"]))[0]):
            os.kill(job["pid"], signal.SIGKILL)
            wait_until(lambda: "container job has not ended" in str(daemon.status()["problems"]))
            with running(daemon, "other", "--pids", "5"):
                daemon.cli("container", "update", "other", "--pids", "6")
            assert [show(daemon, name)["state"] for name in ("job", "other")] == ["running", "exited"]
        assert daemon.cli("container", "wait", "job").stdout == "137\n"
    assert daemon.status()["problems"] == [] and not any(cgroup.exists() for cgroup in cgroups)


def test_containers_are_refused_before_descriptors_run_out(make_daemon):
    daemon = make_daemon(prefix=["prlimit", "--nofile=96"])
    with contextlib.ExitStack() as stack:
        for number in range(12):
            stack.enter_context(running(daemon, f"c{number}", "--memory", "16M"))
        refused = daemon.cli("run", "true", check=False)
        assert refused.returncode == 125 and "limit of 12 for the node" in refused.stderr
        daemon.kill("agent")
        daemon.cli("container", "stop", "c0", "--grace", "0")
        daemon.cli("run", "true")


def test_no_container_is_taken_for_ended_while_descriptors_are_short(daemon):
    with contextlib.ExitStack() as stack:
        pids = [stack.enter_context(running(daemon, f"c{number}"))["pid"] for number in range(30)]
        supervisor = daemon.pids()["supervisor"]
        usual = resource.prlimit(supervisor, resource.RLIMIT_NOFILE)
        agent = daemon.pids()["agent"]
        resource.prlimit(supervisor, resource.RLIMIT_NOFILE, (50, usual[1]))
        os.kill(agent, signal.SIGKILL)
        wait_until(lambda: "cannot watch a container" in daemon.log())
        for pid in [supervisor, *children(supervisor)]:
            resource.prlimit(pid, resource.RLIMIT_NOFILE, usual)
        assert [each["state"] for each in listed(daemon).values()] == ["running"] * 30
        assert all(map(is_alive, pids))


def test_the_log_is_written_under_the_containers_cpu_and_disk_limits(daemon, scratch):
    require_v1()
    with running(
        daemon, "job", "--cpus", "0.1", "--pids", "1", "--log", scratch / "log", command=["yes"]
    ) as job:
        own, loggers = cgroups_of(job["pid"]), cgroups_of(logger_of(job))
        assert {name for name in own if own[name] == loggers[name] != cgroups_of()[name]} == {
            "cpu",
            "cpuacct",
            "blkio",
        }
        wait_until(lambda: (scratch / "log").stat().st_size)


def test_the_log_goes_on_if_its_writer_is_killed(daemon, scratch):
    script = f"until [ -e {scratch}/go ]; do sleep 0.02; done; seq 100000"
    with running(daemon, "job", "--log", scratch / "log", command=["sh", "-c", script]) as job:
        logger = logger_of(job)
        os.kill(logger, signal.SIGKILL)
        wait_until(lambda: not is_alive(logger))
        (scratch / "go").touch()
        assert daemon.cli("container", "wait", "job").stdout == "0\n"
    wait_until(lambda: (scratch / "log").read_text().split() == [str(n + 1) for n in range(100000)])


def test_a_cpu_cap_that_the_daemon_did_not_set_stays(make_daemon):
    require_v1()
    name = f"yarn-sysfs-test-{os.getpid()}"
    root = cgroups_of()["cpu"] / name
    root.mkdir()
    try:
        (root / "cpu.cfs_quota_us").write_text("50000")
        for settings in ["", "cpu_percentage = 80"]:
            daemon = make_daemon(f"[resources]\ncgroup_root = '{name}'\n{settings}")
            with running(daemon, "job") as job:
                assert job["effective"]["node_cpus"] == 0.5
            assert (root / "cpu.cfs_quota_us").read_text() == "50000\n"
    finally:
        for own in set(cgroups_of().values()):
            with contextlib.suppress(FileNotFoundError):
                (own / name).rmdir()
