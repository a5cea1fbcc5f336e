"""Without the system calls that RHEL 8 lacks. test_old_kernel.py boots a real kernel."""

import sys

import pytest

from rigs import ROOT, run, seccomp, setuid, wait_until
from rigs.containers import VIEW, require_v1, show
from rigs.members import wait_for_states

# Linux 5.10 has close_range, but not all of its flags.
OLD = seccomp.without("pidfd_open", "clone3", "mount_setattr", "close_range")
# Each mounts a view, or waits for a process, in a way of its own.
PART_OF_THE_SUITE = [
    "containers/test_docker.py::test_a_container_follows_its_application_and_is_tracked_until_it_exits",
    "containers/test_executor.py::test_a_launch_inherits_no_variable_or_descriptor_and_logs_no_secret",
    "containers/test_executor.py::test_only_permitted_users_processes_are_signalled_or_moved",
    "containers/test_run.py::test_killing_run_takes_its_private_daemon_and_container_away",
    "members/test_docker_members.py::test_a_busybox_container_is_a_member_and_has_the_commands",
    "ops/test_doctor.py::test_a_sound_node_has_no_failure",
    "tree/test_publish.py::test_nobody_can_write_through_the_mount",
    "tree/test_survival.py::test_without_resend_a_kill_aborts_a_request_and_never_hangs_one",
]


@pytest.mark.docker
def test_a_part_of_the_suite():
    tests = [f"tests/{test}" for test in PART_OF_THE_SUITE]
    done = run(*OLD, ROOT / "tests/pytest", "-p", "no:cacheprovider", *tests, timeout=280)
    assert f" {len(tests)} passed in " in done.stdout, done.stdout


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
