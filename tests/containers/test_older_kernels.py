"""The daemon, `run` and the executor without the system calls that RHEL 8 lacks."""

import sys

import pytest

from rigs import run, setuid, wait_until
from rigs.containers import VIEW, require_v1, show
from rigs.members import wait_for_states

# Becomes its arguments, with ENOSYS for pidfd_open, clone3 and mount_setattr.
WITHOUT_THEM = """
import ctypes, os, struct, sys
LOAD, IF_EQUAL, RETURN = 0x20, 0x15, 0x06
rules = [(LOAD, 0, 0, 0)]
for number in (434, 435, 442):
    rules += [(IF_EQUAL, 0, 1, number), (RETURN, 0, 0, 0x50000 + 38)]
rules += [(RETURN, 0, 0, 0x7FFF0000)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
assert ctypes.CDLL(None).prctl(22, 2, struct.pack("HP", len(rules), ctypes.addressof(code))) == 0
os.execvp(sys.argv[1], sys.argv[1:])
"""
OLD = [sys.executable, "-c", WITHOUT_THEM]


@pytest.mark.parametrize("user", ["root", "ys-daemon"])
def test_a_member_lives_through_crashes_and_a_stop_and_leaves_when_it_ends(make_daemon, user):
    require_v1()
    assert "Errno 38" in run(*OLD, sys.executable, "-c", "import os; os.pidfd_open(1)", check=False).stderr
    with setuid.installed() as site:
        prefix = [*OLD, *setuid.as_user(user)]
        daemon = make_daemon(dir=site.home / "node", binary=site.binary, prefix=prefix)
        flags = ["--detach", "--id", "job", "--app", "shop", "--component", "web", "--memory", "64M"]
        run(*prefix, *daemon.command("run", *flags, "--user", "ys-alice", "sleep", "600"))
        own = f"/proc/{show(daemon, 'job')['pid']}/root{VIEW}/self/instance"
        try:
            for mishap in [
                lambda: daemon.kill("server"),
                lambda: daemon.kill("agent"),
                lambda: daemon.cli("upgrade"),
            ]:
                mishap()
                assert run("cat", own).stdout == "web-0\n"
            assert daemon.stop() == 0
            daemon.start()
            wait_until(lambda: run("cat", own, check=False).stdout == "web-0\n")
            assert "Read-only" in run("touch", daemon.view("shop") / "new", check=False).stderr
        finally:
            daemon.cli("container", "stop", "job")
        assert show(daemon, "job")["exit_code"] == 143
        wait_for_states(daemon.view("shop"), {})
        daemon.close()
