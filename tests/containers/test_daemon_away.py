"""`run` beside a daemon that hangs, or that is stopped."""

import contextlib
import os
import signal
import subprocess

import pytest

from rigs import wait_until
from rigs.containers import listed, processes_with, show


@contextlib.contextmanager
def frozen(*pids):
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGCONT)


@pytest.mark.parametrize("role", ["agent", "server"])
def test_a_start_gives_a_hung_daemon_up_and_never_runs_later(daemon, scratch, role):
    pids, ran = daemon.pids(), scratch / "ran"
    daemon.cli("app", "add", "shop")
    with frozen(pids["supervisor"], pids[role]):
        done = daemon.cli("run", "--wait-daemon", "1", "--app", "shop", "touch", ran, check=False, timeout=30)
    assert done.returncode == 125 and "within 1 s" in done.stderr
    wait_until(lambda: not processes_with(str(ran)))
    wait_until(lambda: all(each["state"] != "running" for each in listed(daemon).values()))
    assert not ran.exists()


@contextlib.contextmanager
def yarn_job(daemon):
    script = "trap 'exit 9' TERM; echo started; read line; exit 7"
    command = daemon.command(
        "run", "--yarn", "--id", "job", "--app", "shop", "--vcores", "1", "bash", "-c", script
    )
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as run:
        try:
            assert run.stdout.readline() == b"started\n"
            yield run
        finally:
            run.kill()


def test_a_hung_daemon_holds_up_neither_a_signal_nor_the_exit_code(daemon):
    pids = daemon.pids()
    with yarn_job(daemon) as run, frozen(pids["supervisor"], pids["agent"]):
        run.terminate()
        assert run.wait(60) == 9
    wait_until(lambda: show(daemon, "job")["exit_code"] == 9)


def test_a_job_of_yarns_outlives_a_stop_of_the_daemon(daemon):
    with yarn_job(daemon) as run:
        assert daemon.stop() == 0
        assert show(daemon.start(), "job")["state"] == "running"
        assert daemon.stop() == 0
        run.stdin.close()
        assert run.wait(60) == 7
    daemon.start()
    wait_until(lambda: show(daemon, "job")["state"] == "exited" and show(daemon, "job")["exit_code"] == 7)
