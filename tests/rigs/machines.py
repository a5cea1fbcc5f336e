"""Machines for `hadoop-setup` to change, and a cluster of stock NodeManagers on them.

A machine is a mount and a cgroup namespace, with /etc, /usr, /var and /run of its own. It has the user
yarn, and a stand-in for systemctl.
"""

import contextlib
import json
import os
import secrets
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from rigs import BIN, ROOT, require, require_programs, run, wait_until
from rigs.cluster import LOGS, TestedCluster, keep_logs, options_of
from trial_cluster import accounts, cgroups, jars

CONTROLLERS = {"blkio", "cpu", "cpuacct", "freezer", "memory", "pids"}
STATE = "/run/systemd/stand-in"
NODE_MANAGER = "hadoop-yarn-nodemanager"

BOOT = """
mount --make-rshared /
mount -t tmpfs -o mode=755 tmpfs $layers
cover() {
    layer=$(mktemp -d -p $layers); mkdir -m 755 $layer/upper $layer/work
    mount -t overlay -o lowerdir=$1,upperdir=$layer/upper,workdir=$layer/work overlay $1
}
cp -a /etc $layers/etc; mount --bind $layers/etc /etc
[ -z "$shared" ] || mount --mkdir --bind $shared $layers/shared
cover /usr; cover /var
[ -z "$shared" ] || { mount --bind $layers/shared $shared; cover $shared/lib; }
mount -t tmpfs -o mode=755 tmpfs /run
umount --recursive /sys/fs/cgroup; mount -t tmpfs -o mode=755 tmpfs /sys/fs/cgroup
for names in $hierarchies; do mount --mkdir -t cgroup -o $names cgroup /sys/fs/cgroup/$names; done

rm -rf /etc/yarn-sysfs /usr/sbin/policy-rc.d
! getent group yarn-sysfs >/dev/null || groupdel yarn-sysfs
getent passwd yarn >/dev/null || { groupadd -g $gid hadoop; useradd --system -u $uid -g hadoop yarn; }
mkdir -p /run/systemd/system /run/systemd/stand-in
install $checkout/tests/rigs/systemctl /usr/bin/systemctl
systemctl daemon-reload
"""
# What the Debian package does, without the time that it takes to build one.
INSTALL = """
useradd --system --user-group yarn-sysfs
touch /usr/bin/yarn-sysfs; mount --bind $binary /usr/bin/yarn-sysfs
install -D -m 4750 -g yarn-sysfs -t /usr/lib/yarn-sysfs $binary-executor
install -t /usr/lib/yarn-sysfs $checkout/packaging/containers-unit
install -D -m 644 -t /usr/share/yarn-sysfs $jar
install -D -m 644 -t /etc/yarn-sysfs $checkout/packaging/etc/*.*
sed -i s/127.0.0.1:9464/$host:9464/ /etc/yarn-sysfs/aux-services.json
systemctl enable yarn-sysfs.service; systemctl start yarn-sysfs.service
"""
RESTART_NODE_MANAGER = """
import json, pathlib, sys
sys.path.insert(0, {path!r})
from trial_cluster import processes
directory, name, command, environment = json.loads({launch!r})
table = processes.ProcessTable(pathlib.Path(directory))
processes.end(list(filter(None, [table.get(name)])))
table.start(name, command, environment)
"""


class Machine:
    def __init__(self, cleanup, shared=""):
        """`shared` is a cluster's directory. It stays shared with the test, except for its jars."""
        require(cgroups.can_delegate(), "a machine needs cgroup v1")
        require_programs("gpasswd", "nsenter", "mvn")
        lines = [line.split(":")[1] for line in Path("/proc/self/cgroup").read_text().splitlines()]
        hierarchies = [names for names in lines if CONTROLLERS & set(names.split(","))]
        name = f"machine-{secrets.token_hex(4)}"
        self.cgroups = [cgroups.own()[names.split(",")[0]] / name for names in hierarchies]
        layers = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="ys-machine-"))
        os.chmod(layers, 0o755)
        cleanup.callback(self._power_off)
        for cgroup in self.cgroups:
            cgroup.mkdir()
        joins = "".join(f"echo $$ > {cgroup}/cgroup.procs; " for cgroup in self.cgroups)
        join = ["sh", "-ec", joins + 'exec "$@"', "sh"]
        idle = ["unshare", "--mount", "--cgroup", "sh", "-c", "echo; exec sleep infinity"]
        self._first = subprocess.Popen([*join, *idle], stdout=subprocess.PIPE)
        assert self._first.stdout.readline()
        self._first.stdout.close()
        self.enter = [*join, "nsenter", f"--target={self._first.pid}", "--mount", "--cgroup"]
        ids = {"uid": accounts.UIDS["yarn"], "gid": accounts.primary_gid("yarn")}
        self.sh(BOOT, layers=layers, shared=shared, hierarchies=" ".join(hierarchies), **ids)

    def install_package(self, host="127.0.0.1"):
        self.sh(INSTALL, binary=BIN, jar=jars.plugin_jar(), host=host)

    def run(self, *command, **options):
        return run(*self.enter, *command, **options)

    def sh(self, script, **variables):
        env = os.environ | {name: str(value) for name, value in (variables | {"checkout": ROOT}).items()}
        return self.run("bash", "-ec", script, env=env).stdout

    def path(self, path):
        """As the test reaches it."""
        return Path(f"/proc/{self._first.pid}/root{path}")

    def status(self):
        return json.loads(self.run("yarn-sysfs", "status", "--json", check=False).stdout)

    def setup_command(self, conf, *flags):
        return [*self.enter, "yarn-sysfs", "hadoop-setup", "--hadoop-conf", str(conf), *flags]

    def hadoop_setup(self, conf, *flags, **options):
        done = run(*self.setup_command(conf, *flags), **options)
        print(f"$ hadoop-setup {' '.join(flags)}\n{done.stdout}{done.stderr}")
        return done

    def files(self, *directories):
        """The content, owner and mode of all that `hadoop-setup` could change."""
        tops = [self.path(it) for it in ("/etc/yarn-sysfs", "/etc/systemd/system", *directories)]
        paths = [self.path("/etc/group"), *(path for top in tops for path in top.rglob("*"))]

        def describe(path):
            status = path.lstat()
            is_small = path.is_file() and not path.is_symlink() and status.st_size < 1 << 20
            return path.read_bytes() if is_small else None, status.st_uid, status.st_gid, status.st_mode

        return {str(path): describe(path) for path in paths}

    def pids(self):
        lists = [file for cgroup in self.cgroups for file in cgroup.rglob("cgroup.procs")]
        return {int(pid) for file in lists for pid in file.read_text().split()}

    def assert_nothing_is_left(self, allowed=()):
        """A service's monitor goes a moment after the service."""
        with contextlib.suppress(AssertionError):
            wait_until(lambda: set(self._leftovers()) <= set(allowed))
        assert set(self._leftovers()) <= set(allowed)

    def _leftovers(self):
        """The daemon's processes, cgroups and mounts."""
        lines = []
        for pid in self.pids():
            with contextlib.suppress(OSError):
                lines.append(Path(f"/proc/{pid}/cmdline").read_text().replace("\0", " "))
        found = [line for line in lines if "yarn-sysfs" in line.split(" ")[0] or "auxservices.Host" in line]
        found += [path for top in self.cgroups for path in top.glob("*/yarn-sysfs*/containers")]
        mounts = Path(f"/proc/{self._first.pid}/mounts").read_text().splitlines()
        return found + [line for line in mounts if "fuse.yarn-sysfs" in line]

    def _power_off(self):
        with contextlib.suppress(AttributeError, OSError):
            print(self.path(f"{STATE}/log").read_text()[-6000:])

        def is_gone():
            # The NodeManager and the daemon remove cgroups of their own meanwhile.
            with contextlib.suppress(OSError):
                for pid in self.pids():
                    os.kill(pid, signal.SIGKILL)
                for cgroup in self.cgroups:
                    for directory, _, _ in os.walk(cgroup, topdown=False):
                        os.rmdir(directory)
            return not any(cgroup.exists() for cgroup in self.cgroups)

        wait_until(is_gone)
        self._first.wait()


class StockCluster(TestedCluster):
    """Each NodeManager runs as yarn on a machine of its own, where nothing of ours is installed."""

    def __init__(self, directory):
        super().__init__(directory)
        self.machines, self.cleanup = {}, contextlib.ExitStack()

    def launch(self, name):
        node = self.node_of(name)
        if not node:
            return super().launch(name)
        if node not in self.machines:
            self.machines[node] = self._make_machine(node)
        self.machines[node].run("systemctl", "restart", NODE_MANAGER)

    def _make_machine(self, node):
        machine = Machine(self.cleanup, self.dir)
        if not self.options.secure:
            for name in ("local", "recovery", "userlogs", "tmp"):
                accounts.make_dir(node.dir / name, "yarn")
        command = [*accounts.as_user("yarn"), *self.commands()[node.node_manager]]
        launch = json.dumps([str(self.dir), node.node_manager, command, self.environment(node)])
        script = RESTART_NODE_MANAGER.format(path=str(ROOT / "hadoop"), launch=launch)
        program = machine.path(f"{STATE}/nodemanager")
        program.write_text(f"#!/bin/sh\nexec {sys.executable} -B -c {shlex.quote(script)}\n")
        program.chmod(0o755)
        return machine

    def restart_node_managers(self):
        for node in self.nodes:
            self.launch(node.node_manager)
        for node in self.nodes:
            self.wait_until_ready(node.node_manager)


@pytest.fixture
def stock_cluster(request, clusters):
    """A new cluster for each test. The mark `cluster` gives its options, and a parameter its size."""
    clusters.close()
    directory = Path(tempfile.mkdtemp(prefix="cluster-", dir="/var/lib"))
    directory.chmod(0o755)
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(shutil.rmtree, directory)
        cleanup.callback(keep_logs, directory, LOGS / request.node.originalname)
        cluster = StockCluster.create(directory, options_of(request.node))
        cluster.nodes = cluster.nodes[: getattr(request, "param", None)]
        cleanup.push(cluster.cleanup)
        cluster.start()
        cleanup.callback(cluster.stop)
        yield cluster
