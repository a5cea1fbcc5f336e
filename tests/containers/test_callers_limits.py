"""`run` gives a container no more than its caller has."""

import contextlib
import json
import os
import shlex
import subprocess

import pytest

import rigs
from rigs import NOBODY, as_user, qemu, setuid, wait_until
from rigs.containers import MEMORY_HOG, cgroups_of, require_v1, show

MEMORY = ("memory", "memory.limit_in_bytes", "64M")
PIDS = ("pids", "pids.max", "40")


@contextlib.contextmanager
def session(controller, file, value):
    """A limited cgroup. Yields it, and the words that start a command in it."""
    require_v1()
    path = cgroups_of()[controller] / f"ys-session-{os.getpid()}"
    path.mkdir()
    (path / file).write_text(value)

    def is_removed():
        with contextlib.suppress(OSError):
            return path.rmdir() is None

    try:
        yield path, ["sh", "-c", 'echo 0 > "$0/cgroup.procs"; exec "$@"', path]
    finally:
        wait_until(is_removed)


@pytest.fixture(params=["root", "executor"])
def daemon(request, make_daemon):
    with setuid.installed() as site:
        yield make_daemon(binary=site.binary) if request.param == "root" else site.make_daemon(make_daemon)


def run_in(enter, daemon, *arguments, uid=NOBODY):
    return rigs.run(*enter, *as_user(uid, *daemon.command(*arguments)), check=False, cwd="/")


def test_a_user_cannot_take_more_memory_with_or_without_asking(daemon):
    with session(*MEMORY) as (_, enter):
        assert run_in(enter, daemon, "run", "true").returncode == 0
        assert run_in(enter, daemon, "run", "--", *MEMORY_HOG).returncode == 137
        asked = run_in(enter, daemon, "run", "--memory", "1G", "--", *MEMORY_HOG)
        assert asked.returncode == 137 or (asked.returncode == 125 and "limit_in_bytes" in asked.stderr)


@pytest.mark.parametrize(
    "limit",
    [MEMORY, ("cpu", "cpu.cfs_quota_us", "90000"), ("cpu", "cpu.shares", "512")],
    ids=lambda it: it[1],
)
def test_all_of_a_users_containers_count_against_the_one_limit(daemon, limit):
    with session(*limit) as (path, enter):
        for name in "ab":
            assert run_in(enter, daemon, "run", "--detach", "--id", name, "sleep", "600").returncode == 0
        try:
            # An update may be refused, and moves nothing if it is not.
            run_in(enter, daemon, "container", "update", "a", "--memory", "1G")
            for name in "ab":
                assert cgroups_of(show(daemon, name)["pid"])[limit[0]].is_relative_to(path)
        finally:
            for name in "ab":
                daemon.cli("container", "stop", name)


def test_a_root_daemon_enforces_a_smaller_limit_within_the_callers(make_daemon, public_bin):
    daemon = make_daemon(binary=public_bin)
    with session("memory", "memory.limit_in_bytes", "1G") as (_, enter):
        done = run_in(enter, daemon, "run", "--memory", "32M", "--swap", "0", "--", *MEMORY_HOG)
        assert done.returncode == 137 and "limit 32" in done.stderr


def test_the_callers_number_of_processes_is_the_most_for_a_start_and_an_update(make_daemon):
    with setuid.installed() as site, session(*PIDS) as (_, enter):
        daemon = site.make_daemon(make_daemon)
        assert "only 40" in run_in(enter, daemon, "run", "--pids", "41", "true").stderr
        assert run_in(enter, daemon, "run", "--detach", "--id", "job", "sleep", "600").returncode == 0
        try:
            most = cgroups_of(show(daemon, "job")["pid"])["pids"] / "pids.max"
            daemon.kill("agent")
            for flag, value, expected in [
                ("--cpus", "1", "40"),
                ("--pids", "41", "40"),
                ("--pids", "9", "9"),
            ]:
                run_in(enter, daemon, "container", "update", "job", flag, value)
                assert most.read_text().strip() == expected == str(show(daemon, "job")["effective"]["pids"])
        finally:
            daemon.cli("container", "stop", "job")


def test_a_job_that_runs_as_the_daemons_user_stays_in_its_container(make_daemon):
    with setuid.installed() as site:
        daemon = site.make_daemon(make_daemon)
        outer = daemon.command("run", "--yarn", "--id", "job", "--vcores", "1", "--app", "shop", "--")
        job = [*setuid.as_user("ys-daemon"), *outer]
        inner = rigs.run(*job, *daemon.command("run", "--id", "inner", "cat", "/proc/self/cgroup")).stdout
        assert "c-job" in inner and "c-inner" not in inner
        refused = rigs.run(*job, *daemon.command("run", "--cpus", "9", "true"), check=False)
        assert refused.returncode == 125 and "may not leave its limits" in refused.stderr


def test_an_applications_owner_sees_its_containers_but_cannot_stop_another_users(make_daemon, public_bin):
    daemon = make_daemon(binary=public_bin)
    command = daemon.command(
        "run", "--yarn", "--id", "job", "--app", "shop", "--owner", "nobody", "sleep", "600"
    )
    with subprocess.Popen(command) as run:
        try:

            def seen_by(uid):
                listing = run_in([], daemon, "container", "list", "--json", uid=uid).stdout
                return [container["id"] for container in json.loads(listing)["containers"]]

            wait_until(lambda: seen_by(NOBODY) == ["job"])
            assert seen_by(1) == []
            assert "runs as another user" in run_in([], daemon, "container", "stop", "job").stderr
            assert show(daemon, "job")["state"] == "running"
        finally:
            run.terminate()


@pytest.mark.long
@pytest.mark.qemu
def test_on_v2_a_limited_caller_stays_and_one_with_only_systemds_limit_on_tasks_moves(tmp_path):
    script = f"""
        export YARN_SYSFS_DIR=/run/ys; cd /sys/fs/cgroup; cp "$(command -v yarn-sysfs)" /tmp/ys
        echo '+cpu +io +memory +pids' > cgroup.subtree_control; mkdir -p small/scope plain/scope
        echo 64M > small/memory.max; echo 40 > plain/pids.max
        yarn-sysfs daemon 2>/dev/null &
        from() {{
            sh -c 'echo 0 > $0/scope/cgroup.procs; exec "$@"' $1 {shlex.join(as_user(NOBODY))} \\
                /tmp/ys run --wait-daemon 200 --no-view --id $1 "${{@:2}}" >> "$OUT/said" 2>&1
            echo "exit $?" >> "$OUT/said"
        }}
        from small cat /proc/self/cgroup
        from small -- {shlex.join(MEMORY_HOG)}
        from plain --memory 32M sh -c 'cat yarn-sysfs-*/c-plain/pids.max'
        from small --memory 1G true
    """
    qemu.run(script, tmp_path, timeout=300, cgroups="v2")
    said = (tmp_path / "out/said").read_text()
    assert said.startswith("0::/small/scope\nexit 0\nexit 137\n40\nexit 0\n"), said
    assert "small/memory.max" in said and said.endswith("exit 125\n")
