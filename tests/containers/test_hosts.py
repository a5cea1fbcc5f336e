"""`run` on hosts with an unusual root, unusual mounts, or rules against namespaces."""

import json
import os
import re

import pytest

import rigs
from rigs import qemu
from rigs.aux_services import program
from rigs.containers import VIEW
from rigs.operating import findings

# Each makes the directory $1 a root with the host's programs, and runs the rest of its arguments there.
FILL = """
root=$1; shift
for name in bin lib lib64 sbin usr etc dev proc sys; do
    if [ -L /$name ]; then cp -P /$name $root/
    elif [ -d /$name ]; then mkdir $root/$name; mount --rbind /$name $root/$name; fi
done
mkdir $root/tmp $root/run $root/old; mount -t tmpfs tmpfs $root/run
touch $root/yarn-sysfs; mount --bind "$0" $root/yarn-sysfs
"""
PIVOT = 'cd $root; pivot_root . old; umount --lazy /old; exec "$@"'
TMPFS = "mount -t tmpfs -o mode=755 tmpfs $1"
OVERLAY = f"{TMPFS}; cd $1; mkdir l u w; mount -t overlay -o lowerdir=l,upperdir=u,workdir=w overlay $1"
ROOTS = {
    "chroot": f'{FILL} mount --make-rshared /; exec chroot $root "$@"',
    "chroot on a mount": f'{TMPFS}; {FILL} mount --make-rshared /; exec chroot $root "$@"',
    "read-only": f"{TMPFS}; {FILL} mount -o remount,ro $root; {PIVOT}",
    "overlay": f"{OVERLAY}; {FILL} {PIVOT}",
}


@pytest.fixture
def no_daemon(scratch):
    return {name: value for name, value in os.environ.items() if name != "TMPDIR"} | {
        "YARN_SYSFS_DIR": str(scratch / "none")
    }


def in_root(kind, scratch, script, env):
    (scratch / "root").mkdir()
    command = ["unshare", "--mount", "sh", "-ec", ROOTS[kind], rigs.BIN, scratch / "root"]
    return rigs.run(*command, "sh", "-ec", script, env=env).stdout


@pytest.mark.parametrize("kind", ROOTS)
def test_a_view_is_mounted_whatever_the_root_is_and_the_host_gains_no_mount(scratch, no_daemon, kind):
    script = f"""
        before=$(cat /proc/self/mountinfo; ls /)
        cd /usr
        /yarn-sysfs run -- sh -ec 'pwd; test -s {VIEW}/node.json; test -x /yarn-sysfs; test -d /proc/self'
        test "$before" = "$(cat /proc/self/mountinfo; ls /)"
    """
    assert in_root(kind, scratch, script, no_daemon) == "/usr\n"


def test_a_nodes_daemon_serves_run_in_a_chroot(scratch, no_daemon):
    script = f"""
        export YARN_SYSFS_DIR=/run/node
        /yarn-sysfs daemon >/dev/null 2>&1 &
        trap "kill $!; wait" EXIT
        /yarn-sysfs run --wait-daemon 60 --id job -- ls {VIEW}/containers
    """
    assert in_root("chroot", scratch, script, no_daemon) == "job\n"


def test_an_unbindable_mount_is_still_there_in_the_container(daemon, scratch):
    (scratch / "disk").mkdir()
    script = 'mount -t tmpfs tmpfs "$0"; mount --make-unbindable "$0"; echo kept > "$0/file"; exec "$@"'
    command = daemon.command("run", "cat", scratch / "disk/file")
    assert rigs.run("unshare", "--mount", "sh", "-ec", script, scratch / "disk", *command).stdout == "kept\n"


def test_root_without_the_capability_to_mount_is_told_so(daemon):
    done = rigs.run("setpriv", "--bounding-set=-sys_admin", *daemon.command("run", "true"), check=False)
    assert done.returncode == 125 and "CAP_SYS_ADMIN" in done.stderr


def test_a_limit_on_namespaces_is_named(public_bin, no_daemon):
    """The limit is that of a user namespace made here, so the host's is left alone."""
    script = 'echo 0 > /proc/sys/user/max_mnt_namespaces; exec "$@"'
    command = ["unshare", "--map-root-user", "sh", "-ec", script, "sh", public_bin]
    done = rigs.run(*command, "run", "true", env=no_daemon, check=False)
    assert done.returncode == 125 and "user.max_mnt_namespaces" in done.stderr


@pytest.mark.parametrize("policy", ["--fifo 1", "--rr 1", "--batch 0", "--idle 0"])
def test_a_command_starts_under_any_scheduling_policy_and_is_told_if_it_lost_it(daemon, policy):
    done = rigs.run(
        "chrt", *policy.split(), *daemon.command("run", "--vcores=1", "--", "sh", "-c", "chrt -p $$")
    )
    is_kept = f"SCHED_{policy.split()[0][2:].upper()}" in done.stdout
    assert is_kept != ("runs with the normal scheduling policy" in done.stderr)
    assert is_kept or (policy.endswith("1") and "SCHED_OTHER" in done.stdout)


def test_doctor_tries_a_view_and_names_the_cure(no_daemon):
    def run_check(*prefix):
        [check] = findings([*prefix, rigs.BIN, "doctor", "--dir", no_daemon["YARN_SYSFS_DIR"]])["run"]
        return check["verdict"], check["fix"] or ""

    assert run_check() == ("ok", "")
    verdict, fix = run_check("setpriv", "--bounding-set=-sys_admin")
    assert verdict == "warning" and "CAP_SYS_ADMIN" in fix
    script = 'echo 0 > /proc/sys/user/max_mnt_namespaces; exec "$@"'
    verdict, fix = run_check("unshare", "--map-root-user", "sh", "-ec", script, "sh")
    assert verdict == "failed" and "user.max_mnt_namespaces" in fix


def test_doctor_warns_of_a_kernel_that_aborts_slow_fuse_mounts(no_daemon):
    """The setting is a file on a tmpfs, so the host's is left alone."""
    script = """mount -t tmpfs tmpfs /proc/sys/fs; mkdir /proc/sys/fs/fuse
        echo 30 > /proc/sys/fs/fuse/max_request_timeout; exec "$@" """
    doctor = [rigs.BIN, "doctor", "--dir", no_daemon["YARN_SYSFS_DIR"]]
    [check] = findings(["unshare", "--mount", "sh", "-ec", script, "sh", *doctor])["fuse"]
    assert check["verdict"] == "warning" and "fs.fuse.max_request_timeout=0" in check["fix"]


@pytest.mark.qemu
def test_a_view_is_mounted_where_the_root_is_the_initramfs(scratch):
    script = f"""
        yarn-sysfs run -- test -s {VIEW}/node.json && echo RESULT alone
        yarn-sysfs daemon 2>/dev/null &
        yarn-sysfs run --wait-daemon 200 -- test -s {VIEW}/node.json && echo RESULT with a daemon
        echo RESULT $(yarn-sysfs doctor | grep -w '^ok *run' | cut -c 1-12)
    """
    console = qemu.run_in_initramfs(script, scratch)
    assert re.findall(r"RESULT (.*?)\s*$", console, re.M) == ["alone", "with a daemon", "ok run"], console


def test_the_units_capabilities_let_root_start_a_service_as_another_user(scratch, make_daemon):
    unit = (rigs.ROOT / "packaging/systemd/yarn-sysfs.service").read_text()
    kept = re.findall(r"CAP_(\w+)", " ".join(re.findall(r"^CapabilityBoundingSet=.*", unit, re.M)))
    bounds = ",".join(["-all", *(f"+{name.lower()}" for name in kept)])
    (scratch / "manifest.json").write_text(json.dumps({"services": [program("one", user="nobody")]}))
    daemon = make_daemon(
        "aux_services.drain_timeout = 0",
        ["--manifest", scratch / "manifest.json"],
        prefix=["setpriv", f"--bounding-set={bounds}"],
    )
    rigs.wait_until(lambda: "running" in daemon.cli("aux", "list").stdout)
    # A service outlives its daemon.
    (scratch / "manifest.json").write_text('{"services": []}')
    rigs.wait_until(lambda: not daemon.status()["aux_services"]["services"])
