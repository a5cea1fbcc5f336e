"""The package on Debian 12 with real systemd and Docker, under QEMU. `tests/setup long` makes the disk."""

import json
import shlex
import shutil
from pathlib import Path

import pytest

from rigs import BIN, ROOT, debian
from rigs.operating import assert_shows, blocks, build_package

pytestmark = [pytest.mark.long, pytest.mark.qemu, pytest.mark.timeout(2400)]

VIEW = "/hadoop/yarn/sysfs"
# Prints what it reads, and any error.
READER = f"while :; do cat {VIEW}/service.json 2>&1; ls {VIEW}/components 2>&1 >/dev/null; sleep 0.1; done"
PREPARE = """
useradd --create-home --shell /bin/bash newcomer
echo 'newcomer ALL=(ALL) NOPASSWD: ALL' > /etc/sudoers.d/newcomer
cp -r /mnt/checkout /home/newcomer/
mkdir -p /tmp/image/bin; cp /bin/busybox /tmp/image/bin; chroot /tmp/image /bin/busybox --install -s /bin
tar -C /tmp/image -c . | docker import - busybox
"""


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    """This build, and a later one."""
    directory = tmp_path_factory.mktemp("packages")
    (directory / "yarn-sysfs").symlink_to(BIN.with_name("yarn-sysfs-other"))
    for name in ["yarn-sysfs-executor", "yarn-sysfs-static"]:
        (directory / name).symlink_to(BIN.with_name(name))
    return Path(build_package(directory)), Path(build_package(directory, directory))


@pytest.fixture
def guest(request, scratch, packages):
    with debian.booted(scratch, getattr(request, "param", "")) as guest:
        shutil.copytree(ROOT / "examples", guest.share / "checkout/examples")
        (guest.share / "checkout/target/debian").mkdir(parents=True)
        shutil.copy(packages[0], guest.share / "checkout/target/debian")
        shutil.copy(packages[0], guest.share / "first.deb")
        shutil.copy(packages[1], guest.share / "later.deb")
        guest.sh(PREPARE)
        yield guest
        guest.sh("journalctl --no-pager -u 'yarn-sysfs*' | tail -n 100")


def status(guest):
    return json.loads(guest.sh("yarn-sysfs status --json"))


def assert_nothing_is_left(guest):
    guest.until("! systemctl is-active yarn-sysfs-containers | grep -x -e active -e deactivating")
    # A container's monitor goes a moment after the container.
    guest.until("! ps -e -o args | grep '^yarn-sysfs'")
    assert "yarn-sysfs" not in guest.sh("cat /proc/mounts; ps -e -o args; find /sys/fs/cgroup -name 'c-*'")
    assert not guest.sh("systemctl list-units --failed --no-legend 'yarn-sysfs*'")


def test_getting_started_works_as_written(guest):
    (build, _), *rest = blocks("docs/getting-started.md")
    assert build == "packaging/build-deb\n", "the guest has no compiler, so the fixture has built the package"
    for commands, shown in rest:
        output = guest.sh(f"su - newcomer -c {shlex.quote(f'set -eo pipefail; cd checkout; {commands}')}")
        assert_shows(output, shown)
    assert_nothing_is_left(guest)
    # Containers that still run would need the scripts of `docker-setup`.
    left = "find /etc /usr /var /run -path /var/lib/docker -prune -o -name '*yarn-sysfs*' -print"
    assert guest.sh(left) == "/etc/docker/yarn-sysfs"


def install_and_fill(guest, runtime):
    """Starts a service, two readers and a watcher."""
    keeper = {"name": "keeper", "version": "1", "launch_command": "exec sleep 9999", "limits": {"pids": 5}}
    guest.sh(f"""
        apt-get install /mnt/first.deb
        echo {shlex.quote(json.dumps({"services": [keeper]}))} > /etc/yarn-sysfs/aux-services.json
        yarn-sysfs docker-setup --runtime {runtime} --default-runtime; systemctl reload docker
        echo '{{"n": 0}}' | yarn-sysfs publish shop - --user newcomer
        systemd-run --uid newcomer --unit reader yarn-sysfs run --app shop --id reader --memory 64M \\
            --log /tmp/reads -- sh -c {shlex.quote(READER)}
        yarn-sysfs run --detach --app shop --id watcher --log /tmp/events -- \\
            inotifywait -m -e close_write {VIEW}
        docker run -d --name web -e YARN_CONTAINER_RUNTIME_YARN_SYSFS=true -e YARN_SYSFS_APP=shop \\
            busybox sh -c {shlex.quote(READER)}
    """)
    guest.until(
        "grep -q established /tmp/events && grep -q 0 /tmp/reads && yarn-sysfs aux list | grep -q running"
    )
    assert "WARNING" not in guest.sh("yarn-sysfs doctor")
    capabilities = "grep -E 'Cap(Inh|Prm|Amb)' /proc/$(systemctl show -p MainPID --value yarn-sysfs)/status"
    assert set(guest.sh(capabilities).split()[1::2]) == {"0" * 16}
    assert guest.sh("stat -c '%a %U %G' /usr/lib/yarn-sysfs/yarn-sysfs-executor") == "4750 root yarn-sysfs"
    guest.sh(
        "systemd-analyze security --no-pager yarn-sysfs | tail -n 1; man yarn-sysfs-run | grep -q -e --memory"
    )


def test_containers_and_services_notice_no_restart_or_upgrade(guest):
    install_and_fill(guest, "runc")

    def constants():
        containers = {it["id"]: it["pid"] for it in status(guest)["containers"] if it["state"] == "running"}
        return containers, guest.sh(
            "grep fuse.yarn-sysfs /proc/1/mountinfo; systemctl show -p NFileDescriptorStore yarn-sysfs"
        )

    before = constants()
    assert len(before[0]) == 4
    main = "$(systemctl show --property MainPID --value yarn-sysfs)"
    events = [
        "systemctl restart yarn-sysfs",
        "apt-get install /mnt/later.deb",
        "systemctl restart yarn-sysfs",
        "cp /etc/yarn-sysfs/config.toml /tmp; echo '[' >> /etc/yarn-sysfs/config.toml;"
        "systemctl reload yarn-sysfs && exit 1; cp /tmp/config.toml /etc/yarn-sysfs",
        # It starts as far as its agent, more often than systemd would allow by default.
        "sed -i 's/^#hadoop_conf/hadoop_conf/' /etc/yarn-sysfs/config.toml;"
        "systemctl restart yarn-sysfs && exit 1;"
        "until [ $(systemctl show --property NRestarts --value yarn-sysfs) -gt 5 ]; do sleep 1; done;"
        "cp /tmp/config.toml /etc/yarn-sysfs; until systemctl is-active yarn-sysfs; do sleep 1; done",
        "apt-get install --yes --allow-downgrades /mnt/first.deb",
        f"kill -KILL {main}",
        # The watchdog has to notice this one.
        f"old={main}; kill -STOP $old; while [ -e /proc/$old ]; do sleep 1; done",
    ]
    for number, event in enumerate(events, 1):
        guest.sh(event)
        guest.sh(f"""echo '{{"n": {number}}}' | yarn-sysfs publish shop -""")
        guest.until(f"grep -q {number} /tmp/reads && docker logs web | grep -q {number}")
        guest.until(f"[ $(grep -c service.json /tmp/events) -ge {number} ]")
        assert constants() == before
        assert status(guest)["release"].endswith("+other") == (2 <= number <= 5)
    for reads in (guest.sh("cat /tmp/reads"), guest.sh("docker logs web")):
        versions = [json.loads(line)["n"] for line in reads.splitlines()]
        assert versions == sorted(versions) and set(versions) == set(range(len(events) + 1))


# crun refuses the hybrid layout that systemd makes for cgroup v1.
@pytest.mark.parametrize(
    "guest, runtime",
    [("", "crun"), ("systemd.unified_cgroup_hierarchy=0", "runc")],
    ids=["v2", "v1"],
    indirect=["guest"],
)
def test_limits_a_drain_a_real_stop_and_another_user(guest, runtime):
    install_and_fill(guest, runtime)
    guest.sh("systemctl restart yarn-sysfs")
    assert (
        guest.sh("yarn-sysfs run --pids 7 -- cat /proc/self/cgroup | grep -c yarn-sysfs-containers.service")
        != "0"
    )

    guest.sh("yarn-sysfs drain --timeout 0; yarn-sysfs undrain")
    assert guest.sh("docker wait web") == "137"
    switch = "-e YARN_CONTAINER_RUNTIME_YARN_SYSFS=true -e YARN_SYSFS_APP=shop"
    guest.sh(f"docker run -d --name stayer --user 1000 {switch} busybox sleep 9999")
    guest.sh("systemctl stop yarn-sysfs")
    assert_nothing_is_left(guest)

    guest.sh("adduser --system yarn")
    [as_yarn] = [commands for commands, _ in blocks("docs/operations.md") if "User=yarn" in commands]
    guest.sh(f"systemctl start yarn-sysfs\n{as_yarn}")
    read = guest.sh(f"sudo -u yarn yarn-sysfs run --yarn --app shop --memory 64M -- cat {VIEW}/service.json")
    assert json.loads(read) == {"n": 0}
    guest.until("yarn-sysfs aux list | grep -q running")
    guest.until(f"docker exec stayer cat {VIEW}/service.json")
    guest.sh("apt-get remove --yes yarn-sysfs")
    assert_nothing_is_left(guest)


@pytest.mark.parametrize("guest", ["", "systemd.unified_cgroup_hierarchy=0"], ids=["v2", "v1"], indirect=True)
def test_a_stop_and_a_removal_end_services_and_no_container(guest):
    job, keeper = (
        "container_1_0001_01_000001",
        {"name": "keeper", "version": "1", "launch_command": "sleep 8888"},
    )
    guest.sh(f"""
        dpkg --install /mnt/first.deb
        echo {shlex.quote(json.dumps({"services": [keeper]}))} > /etc/yarn-sysfs/aux-services.json
        yarn-sysfs docker-setup --default-runtime; systemctl reload docker
        yarn-sysfs run --detach --yarn --app shop --id {job} --user newcomer --pids 64 -- sleep 9999
        docker run -d --name web --network none busybox sh -c 'trap "exit 7" TERM; sleep 7777 & wait'
    """)
    guest.until("pgrep -fx 'sleep 8888'")
    pid = guest.sh("pgrep -fx 'sleep 9999'")
    limits = f"grep -E '^(0:|[0-9]+:pids):.*c-{job}' /proc/{pid}/cgroup;"
    limits += f"find /sys/fs/cgroup -path '*/c-{job}/*' "
    limits += "-name pids.max -exec cat {} +"
    before = guest.sh(limits)
    assert before.endswith("\n64")

    def assert_only_the_service_has_ended():
        guest.until("! systemctl is-active yarn-sysfs-containers | grep -x -e active -e deactivating")
        guest.sh("systemctl daemon-reload; ! pgrep -fx 'sleep (8888|infinity)'")
        assert "fuse.yarn-sysfs" not in guest.sh("cat /proc/mounts") and guest.sh(limits) == before

    guest.sh("systemctl stop yarn-sysfs")
    assert_only_the_service_has_ended()
    guest.sh("systemctl start yarn-sysfs; yarn-sysfs run --memory 32M -- true")
    guest.until(f"cat /proc/{pid}/root{VIEW}/node.json && pgrep -fx 'sleep 8888'")
    assert guest.sh(limits) == before
    guest.sh("dpkg --remove yarn-sysfs")
    assert_only_the_service_has_ended()
    assert guest.sh("docker stop web >/dev/null; docker wait web") == "7"
