"""Containers under a blocked view, a restart of the agent, a changed configuration and a greedy user."""

import contextlib
import fcntl
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

import rigs
from rigs import wait_until
from rigs.containers import cgroups_of, interface, listed, made_for, require_v1, running, sh, show
from rigs.documents import service


def apps(daemon):
    return [app["id"] for app in daemon.status()["apps"]]


def add_temporary(daemon, app):
    assert daemon.api("PUT", f"/v1/apps/{app}?temporary=true").status == 200


def reconfigure(daemon, config):
    daemon.config_file.write_text(config)
    daemon.cli("upgrade")


@contextlib.contextmanager
def blocked(daemon, app):
    """Holding a lease on a file blocks a publish, and so the whole view."""
    daemon.publish(app, service(0))
    before = signal.signal(signal.SIGIO, signal.SIG_IGN)
    try:
        with ThreadPoolExecutor(1) as pool, (daemon.view(app) / "service.json").open() as file:
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            pool.submit(daemon.publish, app, service(1))
            wait_until(lambda: fcntl.fcntl(file, fcntl.F_GETLEASE) == fcntl.F_UNLCK)
            yield
    finally:
        signal.signal(signal.SIGIO, before)


def test_a_new_agent_does_not_wait_for_a_blocked_view(daemon):
    with running(daemon, "job", "--app", "web"):
        with blocked(daemon, "web"):
            daemon.kill("agent")
            assert show(daemon, "job")["state"] == "running"
            # What it logs when it has waited and given up.
            assert "does not show its containers" not in daemon.log()
        daemon.publish("web", service(2))
        assert (daemon.view("web") / "containers/job/limits.json").exists()


def test_a_blocked_temporary_application_holds_up_no_start_and_goes_later(daemon):
    add_temporary(daemon, "brief")
    with running(daemon, "job", "--app", "brief"), blocked(daemon, "brief"):
        assert daemon.api("POST", "/v1/containers/job/signal", {"signal": signal.SIGKILL}).status == 200
        daemon.cli("run", "true")
        daemon.cli("container", "wait", "job")
        assert apps(daemon) == ["brief"]
    wait_until(lambda: apps(daemon) == [])


def test_stop_goes_on_to_kill_after_a_crash(daemon, scratch):
    script = f"trap 'touch {scratch}/term' TERM; touch {scratch}/ready; while :; do sleep 0.1; done"
    with running(daemon, "job", command=["sh", "-c", script]):
        wait_until((scratch / "ready").exists)
        with subprocess.Popen(daemon.command("container", "stop", "job", "--grace", "4")) as stop:
            wait_until((scratch / "term").exists)
            daemon.kill("agent")
            assert stop.wait(60) == 0
        assert show(daemon, "job")["exit_code"] == 128 + signal.SIGKILL


def test_a_temporary_application_outlives_a_crash_before_its_container(daemon):
    add_temporary(daemon, "early")
    daemon.kill("agent")
    assert apps(daemon) == ["early"]
    daemon.cli("run", "--app", "early", "true")
    assert apps(daemon) == []


@pytest.mark.long
def test_only_unused_temporary_applications_are_swept(daemon):
    for app in ["again", "busy", "idle"]:
        add_temporary(daemon, app)
    daemon.kill("agent")
    daemon.cli("app", "remove", "again")
    add_temporary(daemon, "again")
    with running(daemon, "job", "--app", "busy"):
        wait_until(lambda: "idle" not in apps(daemon), 100, pause=0.5)
        assert apps(daemon) == ["again", "busy"]


def test_turning_the_cpu_cap_off_lifts_it(make_daemon):
    require_v1()
    daemon = make_daemon("[resources]\ncpu_percentage = 50")
    with running(daemon, "job") as job:
        quota = cgroups_of(job["pid"])["cpu"].parent / "cpu.cfs_quota_us"
        capped = quota.read_text()
        assert capped != "-1\n"
        reconfigure(daemon, "")
        assert quota.read_text() == "-1\n"
        quota.write_text(capped)
        daemon.cli("run", "true")
        assert quota.read_text() == "-1\n"


@pytest.mark.parametrize("changed", ["network = false", 'network = true\ninterface = "ys0-peer"'])
def test_a_qdisc_that_is_no_longer_configured_goes_with_its_last_container(make_daemon, changed):
    daemon = make_daemon('[resources]\nnetwork = true\ninterface = "ys0"')
    with interface("ys0"), contextlib.ExitStack() as later:
        with running(daemon, "first") as first:
            roots = {cgroup.parent for cgroup in made_for(first["pid"])}
            with running(daemon, "second"):
                reconfigure(daemon, f"[resources]\n{changed}")
                later.enter_context(running(daemon, "new"))
            assert "htb" in sh("tc", "qdisc", "show", "dev", "ys0")
        assert "htb" not in sh("tc", "qdisc", "show", "dev", "ys0")
    assert roots and not any(root.exists() for root in roots)


def test_a_user_cannot_erase_anothers_exit_code(make_daemon, public_bin):
    daemon = make_daemon("[resources]\nkeep_exited = 3", binary=public_bin)

    def run_as_nobody(name):
        command = daemon.command("run", "--no-view", "--id", name, "true")
        return rigs.run(*rigs.as_user(rigs.NOBODY, *command), check=False, cwd="/")

    daemon.cli("run", "--id", "kept", "false", check=False)
    refused = run_as_nobody("kept")
    assert refused.returncode == 125 and "another user's container" in refused.stderr
    assert [run_as_nobody(name).returncode for name in "abcdd"] == [0] * 5
    codes = {name: found["exit_code"] for name, found in listed(daemon).items()}
    assert codes == {"kept": 1, "c": 0, "d": 0}
    daemon.cli("run", "--id", "d", "true")
