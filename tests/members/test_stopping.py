"""A member is unready before its program gets TERM."""

import signal
import subprocess

import pytest

from rigs.containers import VIEW, show

# At the signal it prints its state, and then lingers until its input ends.
PROGRAM = f"""
import signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [2, 10, 15])
print("started", flush=True)
signal.sigwait([2, 10, 15])
print(open("{VIEW}/members").read().split()[5], flush=True)
sys.stdin.read()
"""


@pytest.mark.parametrize("way", ["stop", "drain", "SIGTERM", "SIGINT", "SIGUSR1"])
def test_the_program_finds_itself_unready_at_the_signal_and_show_says_why(daemon, way):
    command = daemon.command("run", "--id", "one", "--component", "web", "/usr/bin/python3", "-c", PROGRAM)
    commands = {"stop": ["container", "stop", "one", "--grace", "60"], "drain": ["drain", "--timeout", "0"]}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as run:
        assert run.stdout.readline() == "started\n"
        assert "unready_members" not in show(daemon, "one")
        stopper = subprocess.Popen(daemon.command(*commands[way])) if way in commands else None
        if not stopper:
            run.send_signal(signal.Signals[way])
        is_stopping = way != "SIGUSR1"
        assert run.stdout.readline() == ("RUNNING_BUT_UNREADY\n" if is_stopping else "READY\n")
        assert ("web-0 is not ready: " in daemon.cli("container", "show", "one").stdout) == is_stopping
    assert not stopper or stopper.wait(60) == 0
