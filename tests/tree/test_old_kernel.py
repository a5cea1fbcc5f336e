"""On Linux 5.10, which cannot resend a dead server's requests.

The daemon runs as a user of its own, beside the setuid executor. /dev/fuse is closed to that user.
"""

import json
import shlex

import pytest

from rigs import ROOT, TARGET, qemu
from rigs.containers import MEMORY_HOG, VIEW

pytestmark = pytest.mark.qemu

PROGRAMS = "yarn-sysfs yarn-sysfs-other yarn-sysfs-bench yarn-sysfs-executor"
INSTALL = """
set -eu
export YARN_SYSFS_DIR=/tmp/home/d
mkdir -p /tmp/{home,upper,work}; chown daemon /tmp/home; chmod 600 /dev/fuse
chgrp daemon /run/bin/yarn-sysfs-executor; chmod 4750 /run/bin/yarn-sysfs-executor
mount -t overlay -o lowerdir=/etc,upperdir=/tmp/upper,workdir=/tmp/work overlay /etc
echo alice:x:41001:41001::/:/bin/sh >> /etc/passwd
mkdir -p /etc/yarn-sysfs
cat > /etc/yarn-sysfs/executor.toml <<END
group = "daemon"
roots = ["/tmp/home"]
cgroup_roots = ["/sys/fs/cgroup"]
log_file = "/run/executor.log"
END
as_daemon='setpriv --reuid daemon --regid daemon --init-groups'
$as_daemon yarn-sysfs daemon 2>"$OUT/log" & daemon=$!
until yarn-sysfs app add load 2>/dev/null; do kill -0 $daemon; sleep 0.5; done
note() { { "${@:2}" && echo "exit 0" || echo "exit $?"; } > "$OUT/$1" 2>&1; }
"""

CONTAINERS = f"""
note doctor $as_daemon yarn-sysfs doctor
job="$as_daemon yarn-sysfs run --app shop --user alice"
$job --detach --id job --component web --ip 192.0.2.1 --memory 64M --pids 9 sleep 600
own=/proc/$(pgrep -u alice -x sleep)/root{VIEW}
note inside $job sh -c 'id -un; grep CapEff /proc/self/status; cat {VIEW}/members; touch {VIEW}/new'
note limits sh -c 'cd /sys/fs/cgroup; cat memory/*/c-job/memory.limit_in_bytes pids/*/c-job/pids.max'
note hog $job --memory 32M -- {shlex.join(MEMORY_HOG)}
note as_root $as_daemon yarn-sysfs run --app shop --user root true
"""

LOAD = """
# Runs the function $1 under load.
under_load() {
    { until [ -e $YARN_SYSFS_DIR/fs/apps/load/sysfs/service.json ]; do sleep 0.2; done; "$1" >&2; } |
        yarn-sysfs-bench load --dir $YARN_SYSFS_DIR --pause 10000 > "$OUT/$1"
}
version() { until cat $YARN_SYSFS_DIR/fs/apps/load/sysfs/hosts; do :; done; }
next_publish() {
    before=$(version)
    while [ "$(version)" = "$before" ]; do sleep 0.1; done
}
upgrades() {
    for binary in yarn-sysfs-other yarn-sysfs; do
        next_publish
        yarn-sysfs upgrade --binary /run/bin/$binary
    done
}
kills() {
    for role in agent server server server server server server server; do
        next_publish
        for child in $(cat /proc/$daemon/task/$daemon/children); do
            ! grep -qs $role /proc/$child/comm || kill -KILL $child
        done
    done
    next_publish
}
set -o pipefail
under_load upgrades
under_load kills
"""

END = """
note kept cat $own/self/instance
yarn-sysfs container stop job
note left timeout 60 sh -c 'until [ ! -s $YARN_SYSFS_DIR/fs/apps/shop/sysfs/members ]; do sleep 0.1; done'
kill $daemon; wait $daemon
note leftovers sh -c 'find /sys/fs/cgroup -name "c-*"; ! grep fuse.yarn-sysfs /proc/mounts'
"""


@pytest.fixture(scope="module")
def noted(tmp_path_factory):
    """What the guest has noted, by name."""
    directory = tmp_path_factory.mktemp("old-kernel")
    guest = qemu.run(
        INSTALL + CONTAINERS + LOAD + END, directory, timeout=280, cgroups="v1", programs=PROGRAMS
    )
    noted = {path.name: path.read_text() for path in (directory / "out").iterdir()}
    assert guest.returncode == 0, guest.stdout + noted.get("log", "")
    return noted


def test_doctor_finds_what_the_kernel_can_do(noted):
    [kernel] = [line for line in noted["doctor"].splitlines() if line.split()[1:2] == ["kernel"]]
    assert kernel.startswith("ok") and "cannot resend" in kernel
    assert noted["doctor"].endswith("exit 0\n"), noted["doctor"]


def test_an_upgrade_gives_no_error_and_a_kill_gives_no_hang(noted):
    upgrades, kills = json.loads(noted["upgrades"]), json.loads(noted["kills"])
    assert noted["output"].count("upgraded from") == 2 and upgrades["faults"] == {}
    assert noted["log"].count("replacing it") == 8 and kills["done"]["publish"] > 0
    assert [fault for fault in kills["faults"] if "connection abort" not in fault or "publish" in fault] == []


def test_a_member_is_listed_keeps_its_view_and_leaves(noted):
    assert "web 0 web-0 web-0 192.0.2.1 READY" in noted["inside"]
    assert noted["kept"] == "web-0\nexit 0\n"
    assert noted["left"] == noted["leftovers"] == "exit 0\n"


def test_limits_hold(noted):
    assert noted["limits"] == f"{64 << 20}\n9\nexit 0\n"
    assert noted["hog"].endswith("out of memory (limit 32 MiB)\nexit 137\n")


def test_the_executor_gives_no_privilege_and_no_way_to_write(noted):
    assert noted["inside"].startswith(f"alice\nCapEff:\t{0:016}\n") and "Read-only" in noted["inside"]
    assert noted["as_root"].endswith("exit 125\n") and "root" in noted["as_root"]


@pytest.mark.long
@pytest.mark.timeout(1600)
@pytest.mark.parametrize(
    "file",
    [
        "containers/test_executor.py",
        "containers/test_view_renewal.py",
        "tree/test_access.py",
        "tree/test_publish.py",
    ],
)
def test_a_file_of_the_suite(tmp_path, file):
    script = f"mount --bind /run/bin {TARGET}\n"
    script += f"{ROOT}/tests/pytest -p no:cacheprovider -m 'not long and not docker' tests/{file}"
    guest = qemu.run(script, tmp_path, timeout=1500, cgroups="v1", programs=PROGRAMS)
    print(guest.stdout)
    assert guest.returncode == 0
