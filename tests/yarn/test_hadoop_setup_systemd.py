"""`hadoop-setup` under real systemd, in QEMU, beside a process that only looks like a NodeManager."""

import shutil

import pytest

from rigs import debian
from rigs.fake_yarn import write_site
from rigs.operating import build_package

pytestmark = [pytest.mark.long, pytest.mark.qemu, pytest.mark.timeout(2400)]

NODE_MANAGER = """
useradd --system yarn
mkdir -p /opt/bin /opt/jars; cp -r /mnt/conf /opt/; cp /bin/sh /opt/bin/java
touch /opt/jars/hadoop-yarn-server-nodemanager.jar /opt/krb5.conf
systemd-run --uid yarn --setenv 'CLASSPATH=/opt/conf:/opt/jars/*' /opt/bin/java -c 'sleep 9999; :' \\
    -Djava.security.krb5.conf=/opt/krb5.conf org.apache.hadoop.yarn.server.nodemanager.NodeManager
"""
SETUP = "yarn-sysfs hadoop-setup --hadoop-conf /opt/conf"
FILES = "find /opt /etc/yarn-sysfs /etc/group -type f -exec md5sum {} + | sort"


def test_the_units_run_as_the_node_managers_user_and_leave_nothing(scratch):
    package = build_package(scratch)
    with debian.booted(scratch) as guest:
        shutil.copy(package, guest.share / "package.deb")
        addresses = {f"yarn.{it}manager.webapp.address": "127.0.0.1:1" for it in ("node", "resource")}
        write_site(guest.share / "conf", addresses | {"yarn.nodemanager.aux-services": "mapreduce_shuffle"})
        guest.sh(f"dpkg --install /mnt/package.deb\n{NODE_MANAGER}")
        before = guest.sh(FILES)

        assert "restart the NodeManager" in guest.sh(SETUP)
        assert "nothing to change" in guest.sh(f"{SETUP} --check")
        main = "/proc/$(systemctl show --property MainPID --value yarn-sysfs)"
        guest.sh(f"grep -qz KRB5_CONFIG=/opt/krb5.conf {main}/environ")
        guest.sh("sudo -u yarn yarn-sysfs run --yarn --app shop -- cat /hadoop/yarn/sysfs/node.json")
        guest.sh("sudo -u yarn grep -q ShuffleHandler /var/lib/yarn-sysfs-services/relays.json")

        guest.sh(f"{SETUP} --undo")
        assert guest.sh(FILES) == before
        left = "cat /proc/mounts; ps -e -o args; find /sys/fs/cgroup /etc/systemd/system -name 'yarn-sysfs*'"
        assert "yarn-sysfs" not in guest.sh(left)
        guest.sh(f"{SETUP}; yarn-sysfs aux list | grep -q metrics")
