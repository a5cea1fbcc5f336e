"""Pure cgroup v2, v1 with shared hierarchies, and a mix of both. Each is one emulated boot."""

import json
import shlex

import pytest

from rigs import qemu
from rigs.containers import MEMORY_HOG

pytestmark = pytest.mark.qemu

MIB = 1 << 20

# `note NAME COMMAND...` keeps a command's output and exit code for the assertions below.
PRELUDE = f"""
export YARN_SYSFS_DIR=/run/ys
note() {{ local name=$1; shift; "$@" > "$OUT/$name.txt" 2>&1; echo "exit $?" >> "$OUT/$name.txt"; }}
serve() {{ until [ -S /run/ys/api.sock ] && yarn-sysfs app list; do sleep 0.3; done; }}
hog() {{ yarn-sysfs run --memory 32M -- sh -c '"$@"; sleep 600' sh {shlex.join(MEMORY_HOG)}; }}
leftovers() {{
    find /sys/fs/cgroup -name 'c-*' -o -name 'yarn-sysfs-????????'
    tc qdisc show dev lo | grep htb; nft list tables
}}
# Sends three datagrams to the guest's own discard port.
SEND='for i in 1 2 3; do echo x > /dev/udp/127.0.0.1/9; done; touch /tmp/sent; exec sleep 600'
sent() {{ until [ -e /tmp/sent ]; do sleep 0.1; done; tc -s class show dev lo | grep -A1 'ceil 20Mbit'; }}
printf '[resources]\\nnetwork = true\\ninterface = "lo"\\nmount_cgroups = true\\n' > /tmp/shaping.toml
cd /sys/fs/cgroup
"""

V2 = """
modprobe -a loop bfq; truncate -s 32M /tmp/disk; losetup /dev/loop0 /tmp/disk
echo bfq > /sys/block/loop0/queue/scheduler
echo '+cpu +io +memory +pids' > cgroup.subtree_control; mkdir unit
sleep 600 & stranger=$!; echo $stranger > unit/cgroup.procs
sh -c 'echo 0 > unit/cgroup.procs; exec yarn-sysfs daemon --config /tmp/shaping.toml' & daemon=$!
serve
note crowded yarn-sysfs run --memory 64M true
note unlimited yarn-sysfs run cat /proc/self/cgroup
note stranger cat /proc/$stranger/cgroup
kill $stranger; wait $stranger

yarn-sysfs run --detach --id job --app web --cpus 0.25 --cpu-weight 300 --memory 64M --swap 0 --pids 20 \\
    --egress 20mbit --disk-device /dev/loop0 --disk-weight 200 --disk-write-bps 10M --disk-read-iops 100 \\
    bash -c "dd if=/dev/zero of=/dev/loop0 bs=64k count=16 oflag=direct; $SEND"
note sent sent
job=$(echo "$PWD"/unit/yarn-sysfs-*/c-job)
note limits cat $job/{cpu.max,cpu.weight,memory.max,memory.low,memory.swap.max,pids.max,io.bfq.weight,io.max}
note daemon cat /proc/$daemon/cgroup unit/cgroup.procs
cp /run/ys/fs/apps/web/sysfs/containers/job/usage.json "$OUT"

kill $daemon; wait $daemon
sh -c 'echo 0 > unit/yarn-sysfs-daemon/cgroup.procs; exec yarn-sysfs daemon --config /tmp/shaping.toml' &
serve
yarn-sysfs container update job --cpus 1.5 --memory 128M
note updated cat $job/{cpu.max,memory.max}
note oom hog
note forks yarn-sysfs run --pids 5 sh -c 'for i in 1 2 3 4 5 6 7; do sleep 600 & echo $i; done'
yarn-sysfs container stop job
mkdir -p hadoop/job; echo +cpu > hadoop/cgroup.subtree_control
granted() {
    yarn-sysfs run --yarn --id "$1" --app web --hadoop-cgroup "$PWD/hadoop/job" --vcores 1 --memory 64M -- \\
        cp /hadoop/yarn/sysfs/self/limits.json "$OUT/$1.json"
}
note split granted split
echo +memory +pids > hadoop/cgroup.subtree_control
note unused granted unused
mkdir scope
note private sh -c 'echo 0 > scope/cgroup.procs; exec yarn-sysfs --dir /run/none run --memory 64M "$@"' sh \\
    sh -c 'cat scope/*/c-*/memory.max'
note leftovers leftovers
"""

V1 = """
printf '[log]\\nlevel = "debug"\\n' >> /tmp/shaping.toml
yarn-sysfs daemon --config /tmp/shaping.toml 2> "$OUT/daemon.log" &
serve
yarn-sysfs run --detach --id job --cpus 0.25 --memory 64M --egress 20mbit bash -c "$SEND"
note sent sent
note cgroups grep c-job "/proc/$(cat cpu/yarn-sysfs-*/c-job/tasks)/cgroup"
note limits cat cpu/yarn-sysfs-*/c-job/cpu.cfs_quota_us
yarn-sysfs container stop job --json > "$OUT/job.json"
note leftovers leftovers
"""

MIXED = """
note limits yarn-sysfs run --id job --cpus 0.25 --memory 64M -- \\
    sh -c 'cat cpu/yarn-sysfs-*/c-job/cpu.cfs_quota_us unified/yarn-sysfs-*/c-job/memory.max
        ls /hadoop/yarn/sysfs/containers'
note leftovers find . -name 'yarn-sysfs-*'
"""

BENCHMARK = """
modprobe loop; mount -t tmpfs none /var/tmp
yarn-sysfs-bench run limits --json "$OUT/report.json"
"""


class Guest:
    def __init__(self, script, directory, cgroups):
        # nftables can match packets by their v2 cgroup only since Linux 5.13.
        kernel = qemu.NEWER_KERNEL if cgroups == "v2" else qemu.KERNEL
        print(qemu.run(PRELUDE + script, directory, timeout=600, cgroups=cgroups, kernel=kernel).stdout)
        self.out = directory / "out"

    def __getitem__(self, name):
        return (self.out / f"{name}.txt").read_text()


@pytest.fixture(scope="module")
def v2(tmp_path_factory):
    return Guest(V2, tmp_path_factory.mktemp("v2"), "v2")


def test_v2_limits_read_back_and_change_after_a_restart(v2):
    assert v2["limits"].splitlines() == [
        *["25000 100000", "300", str(64 * MIB), str(57 * MIB), "0", "20", "default 200"],
        f"7:0 rbps=max wbps={10 * MIB} riops=100 wiops=max",
        "exit 0",
    ]
    assert v2["updated"] == f"150000 100000\n{128 * MIB}\nexit 0\n"


def test_v2_oom_kill_and_fork_limit(v2):
    assert v2["oom"].endswith("out of memory (limit 32 MiB)\nexit 137\n")
    assert v2["forks"].startswith("1\n2\n3\n4\nsh:") and "Cannot fork" in v2["forks"]


def test_v2_a_controller_that_hadoops_cgroup_leaves_out_fails_no_job(v2):
    for case in ["split", "unused"]:
        assert v2[case] == "exit 0\n"
        limits = json.loads((v2.out / f"{case}.json").read_text())
        assert (limits["enforced_by_hadoop"], limits["not_enforced"]) == (["cpu"], ["memory"]), case


def test_v2_usage(v2):
    usage = json.loads((v2.out / "usage.json").read_text())
    assert None not in usage.values() and usage["cpu_usec"] > 0 and usage["memory_bytes"] > 0
    assert (usage["io_write_bytes"], usage["io_writes"]) == (MIB, 16)


def test_v2_packets_are_matched_by_cgroup_and_nothing_is_left(v2):
    assert " 3 pkt" in v2["sent"] and v2["leftovers"] == "exit 0\n"


def test_v2_daemon_moves_itself_to_a_leaf_but_never_a_stranger(v2):
    assert "hold processes or share out controllers" in v2["crowded"] and v2["crowded"].endswith("exit 125\n")
    assert v2["stranger"] == "0::/unit\nexit 0\n"
    assert v2["daemon"] == "0::/unit/yarn-sysfs-daemon\nexit 0\n"


def test_v2_needs_a_cgroup_of_its_own_only_for_limits(v2):
    assert "/c-run-" in v2["unlimited"] and v2["unlimited"].endswith("exit 0\n")
    assert v2["private"] == f"{64 * MIB}\nexit 0\n"


def test_v1_with_a_shared_hierarchy_and_net_cls_mounted_on_demand(tmp_path):
    guest = Guest(V1, tmp_path, "v1")
    joined = sorted(line.split(":")[1] for line in guest["cgroups"].splitlines()[:-1])
    assert joined == ["blkio", "cpu,cpuacct", "memory", "net_cls", "pids"]
    assert guest["limits"] == "25000\nexit 0\n" and " 3 pkt" in guest["sent"]
    assert json.loads((guest.out / "job.json").read_text())["usage"]["cpu_usec"] > 0
    removals = [
        line for line in (guest.out / "daemon.log").read_text().splitlines() if "remove cgroup" in line
    ]
    assert sum("cpu,cpuacct" in line and "c-job" in line for line in removals) == 1
    assert guest["leftovers"] == "exit 0\n"


def test_each_limit_lands_in_its_own_hierarchy_on_a_mixed_host(tmp_path):
    guest = Guest(MIXED, tmp_path, "mixed")
    assert guest["limits"] == f"25000\n{64 * MIB}\njob\nexit 0\n" and guest["leftovers"] == "exit 0\n"


@pytest.mark.long
@pytest.mark.timeout(700)
def test_the_limits_benchmark_runs_on_v2(tmp_path):
    """Run it with -s to see the figures."""
    rows = json.loads((Guest(BENCHMARK, tmp_path, "v2").out / "report.json").read_text())["rows"]
    assert [row["what"].split()[0] for row in rows] == ["CPU", "CPU", "disk", "egress"]
