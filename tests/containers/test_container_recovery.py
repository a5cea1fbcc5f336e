"""Containers outlive the daemon, and a daemon that comes back finishes what was left."""

import json
import os
import random
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import rigs
from rigs import is_alive
from rigs.containers import (
    cgroups_of,
    interface,
    listed,
    made_for,
    processes_with,
    require_v1,
    running,
    sh,
    show,
)

STARTS = int(os.environ.get("YARN_SYSFS_TEST_STARTS", "500"))


@pytest.mark.parametrize("end", ["stop", "kill_all"])
def test_a_running_container_is_adopted_as_it_is(daemon, end):
    require_v1()
    with running(daemon, "job", "--app", "web", "--pids", "9") as job:
        cgroups = cgroups_of(job["pid"])
        getattr(daemon, end)()
        daemon.start()
        assert show(daemon, "job")["state"] == "running" and cgroups_of(job["pid"]) == cgroups
        assert (cgroups["pids"] / "pids.max").read_text() == "9\n"
        assert json.loads((daemon.view("web") / "containers/job/limits.json").read_text()) == {"pids": 9}
        daemon.cli("container", "update", "job", "--pids", "11")
        assert (cgroups["pids"] / "pids.max").read_text() == "11\n"
    assert not cgroups["pids"].parent.exists()


def test_an_exit_while_the_daemon_is_away_is_kept_and_cleaned_up(daemon):
    command = daemon.command(
        "run", "--id", "job", "--", "sh", "-c", "sleep 600 >&- & echo $!; read -r _; exit 23"
    )
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as run:
        straggler = int(run.stdout.readline())
        cgroups = made_for(straggler)
        daemon.kill_all()
        run.stdin.close()
        assert run.wait(60) == 23
    daemon.start()
    assert daemon.cli("container", "wait", "job").stdout == "23\n"
    assert cgroups and not any(cgroup.exists() for cgroup in cgroups) and not is_alive(straggler)
    daemon.stop()
    assert show(daemon.start(), "job")["exit_code"] == 23 and daemon.status()["apps"] == []


def test_exit_notes_that_are_not_needed_are_cleared_away(daemon):
    assert daemon.cli("run", "--id", "job", "--", "sh", "-c", "exit 23", check=False).returncode == 23
    daemon.stop()
    process = json.loads((daemon.dir / "state/containers/job.json").read_text())["process"]
    exits = daemon.dir / "exits"
    # `run` leaves a note if a crash cuts off its reply. One is of a stored end, one of an unknown process.
    for started in [process["started"], 1]:
        (exits / f"{process['pid']}-{started}").write_text("23\n")
    daemon.start()
    rigs.wait_until(lambda: not list(exits.iterdir()), 10)
    assert show(daemon, "job")["exit_code"] == 23


@pytest.mark.parametrize("change", ["start time", "boot"])
def test_a_reused_pid_is_not_taken_for_the_container(daemon, change):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        assert (
            daemon.api(
                "POST", "/v1/containers", {"pid": bystander.pid, "id": "old", "kind": "external"}
            ).status
            == 200
        )
        daemon.stop()
        # The record now tells of an earlier process that had this pid.
        file = daemon.dir / "state/containers/old.json"
        record = json.loads(file.read_text())
        if change == "boot":
            record["boot"] = "an earlier one"
        else:
            record["process"]["started"] -= 1
        file.write_text(json.dumps(record))
        daemon.start().cli("drain", "--timeout", "0")
        assert show(daemon, "old")["state"] == "exited" and is_alive(bystander.pid)


def test_many_starts_and_stops_under_crashes_leave_nothing(make_daemon, scratch):
    daemon = make_daemon('[resources]\nnetwork = true\ninterface = "ys0"\nkeep_exited = 1000')
    marker = f"600.{os.getpid()}"
    stay = ["sh", "-c", f"sleep {marker} & exec sleep {marker}"]
    quick = ["sh", "-c", f"sleep {marker} >&- 2>&- & exit 3"]

    def start_and_stop(index):
        """Returns the exit code to expect, or None if a crash failed the start."""
        name = f"job-{index}"
        flags = [
            "--id",
            name,
            "--wait-daemon",
            "60",
            "--cpus",
            "1",
            "--memory",
            "64M",
            "--pids",
            "20",
            "--egress",
            "5mbit",
        ]
        flags += ["--app", "web"] if index % 2 else []
        if index % 4:
            return {3: 3, 125: None}[daemon.cli("run", *flags, "--", *quick, check=False).returncode]
        if daemon.cli("run", "--detach", *flags, "--", *stay, check=False).returncode != 0:
            return None
        rigs.wait_until(lambda: daemon.cli("container", "stop", name, check=False).returncode == 0, 60)
        return 128 + signal.SIGTERM

    with interface("ys0"):
        with running(daemon, "probe") as probe:
            roots = [cgroup.parent for cgroup in made_for(probe["pid"])]
        mounts = len(Path("/proc/self/mounts").read_text().splitlines())
        chance = random.Random(4)
        with ThreadPoolExecutor(3) as pool:
            jobs = [pool.submit(start_and_stop, index) for index in range(STARTS)]
            for crash, index in enumerate(sorted(chance.sample(range(STARTS - 5), STARTS // 25))):
                jobs[index].exception()
                if crash % 4:
                    daemon.kill(chance.choice(["agent", "agent", "server"]))
                else:
                    daemon.kill_all()
                    daemon.start()
            expected = {f"job-{index}": job.result() for index, job in enumerate(jobs) if job.result()}

        assert len(expected) >= STARTS * 0.95
        rigs.wait_until(lambda: all(found["state"] == "exited" for found in listed(daemon).values()), 60)
        rigs.wait_until(lambda: not list((daemon.dir / "exits").iterdir()))
        assert {
            name: found["exit_code"] for name, found in listed(daemon).items() if name in expected
        } == expected
        assert roots and [root for root in roots if root.exists()] == []
        assert "htb" not in sh("tc", "qdisc", "show", "dev", "ys0") and sh("nft", "list", "tables") == ""
        assert len(Path("/proc/self/mounts").read_text().splitlines()) == mounts
        rigs.wait_until(lambda: processes_with(marker) == [])
        rigs.wait_until(lambda: [app["id"] for app in daemon.status()["apps"]] == ["web"], 100)
        print(f"{len(expected)} of {STARTS} containers started, across {STARTS // 25} kills of the daemon")
