"""Limits on this host's cgroup v1: read back from the kernel, enforced, changed and shown."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import rigs
from rigs.containers import MEMORY_HOG, VIEW, cgroups_of, interface, loop_disk, require_v1, running, sh, show

MIB = 1 << 20


@pytest.fixture(autouse=True)
def v1():
    require_v1()


def kernel(container, *files):
    cgroups = cgroups_of(container["pid"])
    return [(cgroups[file.split(".")[0]] / file).read_text().strip() for file in files]


def test_every_limit_reads_back_from_the_kernel(daemon, scratch):
    with loop_disk(scratch) as disk:
        number = "{}:{}".format(*divmod(os.stat(disk).st_rdev, 256))
        flags = ["--cpus", "0.25", "--cpu-weight", "300", "--memory", "64 MB", "--swap", "16m"]
        flags += [
            "--pids",
            "20",
            "--disk-device",
            disk,
            "--disk-read-bps",
            "1M",
            "--disk-write-bps",
            "10MiB/s",
        ]
        flags += ["--disk-read-iops", "100", "--disk-write-iops", "200"]
        expected = {
            "cpu.cfs_quota_us": "25000",
            "cpu.cfs_period_us": "100000",
            "cpu.shares": "3072",
            "memory.limit_in_bytes": str(64 * MIB),
            "memory.memsw.limit_in_bytes": str(80 * MIB),
            "pids.max": "20",
            "blkio.throttle.read_bps_device": f"{number} {MIB}",
            "blkio.throttle.write_bps_device": f"{number} {10 * MIB}",
            "blkio.throttle.read_iops_device": f"{number} 100",
            "blkio.throttle.write_iops_device": f"{number} 200",
        }
        with running(daemon, "job", "--app", "web", *flags) as job:
            assert kernel(job, *expected) == list(expected.values())
            limits = json.loads((daemon.view("web") / "containers/job/limits.json").read_text())
            assert limits == daemon.status()["containers"][0]["effective"]
            assert (limits["cpus"], limits["swap_bytes"], limits["disk_devices"]) == (
                0.25,
                16 * MIB,
                [number],
            )
        assert list((daemon.view("web") / "containers").iterdir()) == []


def test_a_soft_limit_is_enforced_or_refused_but_never_dropped(daemon):
    with running(daemon, "probe", "--memory", "64M") as probe:
        kernel_has_it = kernel(probe, "memory.soft_limit_in_bytes") == [str(57 * MIB)]
        assert probe["effective"] == {"memory_bytes": 64 * MIB}
    done = daemon.cli("run", "--memory-soft", "32M", "true", check=False)
    assert done.returncode == (0 if kernel_has_it else 125)
    assert kernel_has_it or "memory.soft_limit_in_bytes" in done.stderr


def test_the_command_starts_inside_its_cgroups_and_finds_its_limits(daemon):
    printed = daemon.cli(
        "run", "--id", "job", "--pids", "9", "cat", "/proc/self/cgroup", f"{VIEW}/containers/job/limits.json"
    )
    lines, _, limits = printed.stdout.partition("{")
    inside = {
        name
        for line in lines.splitlines()
        if line.endswith("/c-job")
        for name in line.split(":")[1].split(",")
    }
    assert inside >= {"cpu", "cpuacct", "memory", "pids", "blkio"} and json.loads("{" + limits) == {"pids": 9}


def test_an_oom_kill_of_any_process_ends_the_container_and_says_so(daemon):
    command = ["sh", "-c", '"$@"; sleep 30; echo survived', "sh", *MEMORY_HOG]
    done = daemon.cli("run", "--id", "job", "--memory", "32M", "--swap", "0", "--", *command, check=False)
    assert done.returncode == 137 and "container job was killed: out of memory (limit 32 MiB)" in done.stderr
    assert done.stdout == "" and show(daemon, "job")["oom_killed"]
    daemon.cli("run", "--id", "job", "--memory", "32M", "--", "sh", "-c", "kill -KILL $$", check=False)
    assert not show(daemon, "job")["oom_killed"]


def test_the_fork_limit_holds(daemon):
    program = """
import os, signal
for count in range(50):
    try:
        os.fork() or signal.pause()
    except BlockingIOError:
        break
print(count)
"""
    assert (
        daemon.cli("run", "--id", "job", "--pids", "5", "--", sys.executable, "-c", program).stdout == "4\n"
    )
    assert show(daemon, "job")["usage"]["forks_refused"] == 1


def test_usage_is_live(daemon, scratch):
    with loop_disk(scratch) as disk:
        work = ["sh", "-c", f"dd if=/dev/zero of={disk} bs=64k count=16 oflag=direct; while :; do :; done"]
        flags = ["--app", "web", "--cpus", "0.1", "--disk-device", disk, "--disk-write-bps", "1G"]
        with running(daemon, "job", *flags, command=work):

            def usage():
                return json.loads((daemon.view("web") / "containers/job/usage.json").read_text())

            first = rigs.wait_until(
                lambda: (now := usage())["cpu_throttled_periods"] > 3 and now["pids"] == 1 and now
            )
            assert (first["io_write_bytes"], first["io_writes"], first["oom_kills"]) == (MIB, 16, 0)
            assert first["memory_peak_bytes"] >= first["memory_bytes"] > 0 and first["cpu_throttled_usec"] > 0
            rigs.wait_until(lambda: usage()["cpu_usec"] > first["cpu_usec"])
            assert daemon.status()["containers"][0]["usage"]["io_write_bytes"] == MIB


def test_an_update_is_announced_and_a_failed_one_changes_nothing(daemon):
    files = ["cpu.cfs_quota_us", "memory.limit_in_bytes", "memory.memsw.limit_in_bytes", "pids.max"]
    with running(
        daemon, "job", "--app", "web", "--cpus", "1", "--memory", "64M", "--swap", "0", "--pids", "9"
    ) as job:
        limits = daemon.view("web") / "containers/job/limits.json"
        with subprocess.Popen(
            ["inotifywait", "-t", "30", "-e", "close_write", limits], stderr=subprocess.PIPE
        ) as watch:
            next(line for line in watch.stderr if b"established" in line)
            daemon.cli("container", "update", "job", "--cpus", "0.5", "--memory", "128M")
            assert watch.wait() == 0
        updated = ["50000", str(128 * MIB), str(128 * MIB), "9"]
        assert kernel(job, *files) == updated

        # v1 refuses a quota above the parent's, and the memory limit is written before it.
        (cgroups_of(job["pid"])["cpu"].parent / "cpu.cfs_quota_us").write_text("100000")
        failed = daemon.cli("container", "update", "job", "--memory", "32M", "--cpus", "2", check=False)
        assert failed.returncode == 1 and "cpu.cfs_quota_us" in failed.stderr
        assert kernel(job, *files) == updated and json.loads(limits.read_text())["memory_bytes"] == 128 * MIB


def test_a_limit_that_cannot_be_enforced_fails_the_start(daemon):
    cases = [
        (["--cpus", "0"], "cpus must be from 0.01"),
        (["--cpus", "nan"], "a number of CPUs"),
        (["--cpu-weight", "10001"], "from 1 to 10000"),
        (["--memory", "512"], "without a unit is in bytes"),
        (["--memory", "lots"], "such as 512M"),
        (["--memory", "8M", "--memory-soft", "9M"], "above the hard limit"),
        (["--swap", "1G"], "needs a memory limit"),
        (["--pids", "0"], "pids must be from 1"),
        (["--disk-read-bps", "0"], "at least 2"),
        (["--disk-read-bps", "1M", "--disk-device", "/proc"], "neither a block device nor on one"),
        (["--egress", "20mbit"], "egress shaping is off"),
        (["--limit", "gpus=1"], '"gpus"'),
    ]
    if not any("[bfq]" in file.read_text() for file in Path("/sys/block").glob("*/queue/scheduler")):
        cases.append((["--disk-weight", "100"], "io controller has no weights"))
    for flags, said in cases:
        done = daemon.cli("run", "--app", "web", *flags, "--", "echo", "ran", check=False)
        assert done.returncode in (2, 125) and done.stdout == "" and said in done.stderr, flags
    assert daemon.status()["apps"] == daemon.status()["containers"] == []


def test_the_api_takes_limits_as_typed_and_drops_none(daemon):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:

        def start(**limits):
            return daemon.api("POST", "/v1/containers", {"pid": process.pid, "id": "job", "limits": limits})

        for limits, said in [
            ({"gpus": 1}, '"gpus"'),
            ({"disk_read_iops": 5, "disk_devices": ["/dev"]}, "MAJOR:MINOR"),
        ]:
            refused = start(**limits)
            assert refused.status == 422 and said in refused.body["message"]
        for _ in range(2):
            job = start(pids=" 7", memory="64 MB").body["container"]
        assert kernel(job, "pids.max", "memory.limit_in_bytes") == ["7", str(64 * MIB)]
        assert start(pids=5).status == 409
        assert daemon.api("PUT", "/v1/containers/job/limits", {"pid": 5}).status == 422
    daemon.cli("container", "wait", "job")


def test_a_controller_that_is_not_mounted_is_named(make_daemon):
    without_pids = [
        "unshare",
        "--mount",
        "sh",
        "-c",
        'umount -l "$(findmnt -nt cgroup -O pids -o TARGET)"; exec "$@"',
        "sh",
    ]
    daemon = make_daemon(prefix=without_pids)
    done = daemon.cli("run", "--no-view", "--pids", "5", "echo", "ran", check=False)
    assert (done.returncode, done.stdout) == (
        125,
        "",
    ) and "the pids cgroup controller is not available" in done.stderr
    assert daemon.cli("run", "--no-view", "--memory", "64M", "echo", "ran").stdout == "ran\n"


def test_hadoops_keys_and_formulas_under_a_capped_parent(make_daemon, scratch):
    cores = os.cpu_count()
    rigs.require(
        cores in (2, 4, 5, 10, 20, 25, 50, 100), "one core must be a whole percentage of the machine"
    )
    keys = {
        "resource.percentage-physical-cpu-limit": 100 // cores,
        "resource.count-logical-processors-as-cores": "true",
        "resource.cpu-vcores": 4,
        "linux-container-executor.cgroups.strict-resource-usage": "true",
        "resource.memory.cgroups.swappiness": 7,
        "webapp.address": "127.0.0.1:1",
    }
    properties = "".join(
        f"<property><name>yarn.nodemanager.{k}</name><value>{v}</value></property>" for k, v in keys.items()
    )
    (scratch / "yarn-site.xml").write_text(f"<configuration>{properties}</configuration>")
    daemon = make_daemon("[resources]\nenforce_yarn_memory = true", ["--hadoop-conf", scratch])
    files = ["cpu.cfs_quota_us", "cpu.cfs_period_us", "cpu.shares", "memory.swappiness"]
    with running(daemon, "job", "--yarn", "--vcores", "2", "--memory", "101M") as job:
        parent = cgroups_of(job["pid"])["cpu"].parent
        assert [(parent / file).read_text() for file in files[:2]] == ["1000000\n"] * 2
        assert kernel(job, *files) == ["500000", "1000000", "2048", "7"]
        # Written in either order, this pair would pass the parent's cap halfway.
        daemon.cli("container", "update", "job", "--cpus", "0.5", "--opportunistic")
        assert kernel(job, *files) == ["50000", "100000", "2", "100"]


def test_a_configured_root_is_made_again_and_never_removed(make_daemon, scratch):
    name = scratch.name.replace("_", "-") + "x"
    daemon = make_daemon(f'[resources]\ncgroup_root = "{name}"')
    roots = {cgroups_of()[controller] / name for controller in ("cpu", "cpuacct", "memory", "pids", "blkio")}
    for _ in range(2):
        printed = daemon.cli("run", "--id", "job", "--pids", "5", "cat", "/proc/self/cgroup").stdout
        daemon.stop()
        for root in roots:
            root.rmdir()
        assert f"/{name}/c-job" in printed
        daemon.start()


SEND = (
    "import socket; s = socket.socket(type=socket.SOCK_DGRAM);"
    "[s.sendto(b'x', ('192.0.2.2', 9)) for _ in range(25)]"
)


def test_packets_land_in_their_containers_class(make_daemon):
    daemon = make_daemon('[resources]\nnetwork = true\ninterface = "ys0"')

    def classes():
        shown = sh("tc", "-s", "class", "show", "dev", "ys0")
        return {
            ceiling: int(packets)
            for ceiling, packets in re.findall(r"ceil (\d+Mbit) .*\n Sent \d+ bytes (\d+) pkt", shown)
        }

    sender = [sys.executable, "-c", f"{SEND}; import signal; signal.pause()"]
    with interface("ys0"):
        with running(daemon, "quiet", "--egress", "5mbit"):
            daemon.kill("agent")
            with running(daemon, "sender", "--egress", "20 Mbit/s", command=sender):
                sh(sys.executable, "-c", SEND)
                rigs.wait_until(lambda: classes() == {"5Mbit": 0, "20Mbit": 25})
                daemon.cli("container", "update", "sender", "--egress", "30mbit")
                assert classes() == {"5Mbit": 0, "30Mbit": 25}
            assert classes() == {"5Mbit": 0}
        assert "htb" not in sh("tc", "qdisc", "show", "dev", "ys0") and sh("nft", "list", "tables") == ""


def test_somebody_elses_qdisc_is_never_touched(make_daemon):
    daemon = make_daemon('[resources]\nnetwork = true\ninterface = "ys0"')
    with interface("ys0"):
        sh("tc", "qdisc", "add", "dev", "ys0", "root", "handle", "42:", "htb")
        sh("tc", "class", "add", "dev", "ys0", "parent", "42:", "classid", "42:4", "htb", "rate", "1mbit")
        before = sh("tc", "class", "show", "dev", "ys0")
        done = daemon.cli("run", "--egress", "20mbit", "true", check=False)
        assert done.returncode == 125 and "did not make" in done.stderr
        assert sh("tc", "class", "show", "dev", "ys0") == before


def test_a_handler_from_outside_the_crate(make_daemon):
    binary = rigs.TARGET / "examples/cpuset_handler"
    rigs.require(binary.exists(), "build it with: cargo build --workspace --examples")
    daemon = make_daemon(binary=binary)
    cpu = str(max(os.sched_getaffinity(0)))
    with running(daemon, "job", "--limit", f"cpuset={cpu}") as job:
        assert os.sched_getaffinity(job["pid"]) == {int(cpu)} and job["effective"] == {"cpuset": cpu}
        cgroup = cgroups_of(job["pid"])["cpuset"]
    assert not cgroup.parent.exists()
