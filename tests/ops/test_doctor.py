"""`doctor` names each fault of a broken set-up, with its fix. The engine's faults are in test_docker.py."""

import json
import os
import shutil
import signal

import pytest

from rigs import BIN, NOBODY, as_user, run, seccomp, setuid
from rigs.operating import findings, silent_yarn


def faults(found):
    return {name for name, checks in found.items() if any(check["verdict"] == "failed" for check in checks)}


def assert_names(found, name, finding, fix, verdict="failed"):
    checks = [check for check in found.get(name, []) if check["verdict"] == verdict]
    assert any(finding in check["finding"] and fix in check["fix"] for check in checks), json.dumps(
        found, indent=1
    )


def after(script, *command):
    """Runs `command` in a mount namespace that `script` has damaged."""
    return ["unshare", "--mount", "sh", "-ec", f'{script}; exec "$@"', "sh", *command]


def test_a_sound_node_has_no_failure(daemon):
    found = findings(daemon.command("doctor"))
    assert not faults(found)
    assert all(found[name][0]["verdict"] == "ok" for name in ["daemon", "mount", "kernel", "fuse", "cgroups"])
    text = daemon.cli("doctor", env=os.environ | {"DOCKER_HOST": "unix:///nonexistent"}).stdout
    assert f"ok       mount        the tree is at {daemon.dir}/fs\n" in text


@pytest.mark.parametrize(
    "prefix, name, finding, fix",
    [
        (after("mount -t tmpfs none /dev"), "fuse", "there is no /dev/fuse", "modprobe fuse"),
        (after("mount --bind /dev/null /dev/fuse"), "fuse", "not the FUSE device", "mknod"),
        (["setpriv", "--bounding-set=-sys_admin"], "executor", "CAP_SYS_ADMIN", "--cap-add"),
        (
            after('mount --make-rshared /; unshare -m --propagation=slave "$@"; exit'),
            "propagation",
            "slave",
            "rshared",
        ),
    ],
)
def test_a_fault_of_the_host(scratch, prefix, name, finding, fix):
    found = findings([*prefix, BIN, "doctor", "--dir", scratch / "none"])
    assert_names(found, name, finding, fix)
    assert faults(found) == {name}


def test_the_kernels_version_number_decides_nothing(scratch):
    found = findings(["setarch", "--uname-2.6", BIN, "doctor", "--dir", scratch / "none"])
    assert [(it["verdict"], it["finding"][:9]) for it in found["kernel"]] == [("ok", "Linux 2.6")]


@pytest.mark.parametrize(
    "prefix, finding, fix",
    [
        (seccomp.without("openat2"), "openat2 is missing", "seccomp"),
        # RHEL 8.3 answers from its cache, and does not ask the server.
        (
            "strace -f -o /dev/null -P exclusive-create -e inject=openat:error=EEXIST".split(),
            "on an exclusive create",
            "RHEL 8.10",
        ),
    ],
)
def test_a_kernel_that_lacks_a_feature_is_named_and_no_daemon_starts(scratch, prefix, finding, fix):
    assert_names(findings([*prefix, BIN, "doctor", "--dir", scratch / "d"]), "kernel", finding, fix)
    refused = run(*prefix, BIN, "daemon", "--dir", scratch / "d", check=False)
    assert refused.returncode == 1 and finding in refused.stderr and fix in refused.stderr
    assert str(scratch) not in run("cat", "/proc/mounts").stdout and not list(scratch.glob("d/*.sock"))


def test_what_only_limits_a_feature_is_a_warning(scratch):
    found = findings(after("umount -l /sys/fs/cgroup", BIN, "doctor", "--dir", scratch / "none"))
    assert_names(found, "cgroups", "cpu, memory, pids, io", "mount the controller", "warning")
    assert_names(found, "propagation", "private", "mount --make-shared", "warning")
    assert_names(found, "daemon", "none is listening", "systemctl start", "warning")
    assert not faults(found)


def test_an_ordinary_user_with_no_way_to_fuse(scratch, public_bin):
    closed = "mount -t tmpfs none /dev; mknod -m 600 /dev/fuse c 10 229"
    found = findings(after(closed, *as_user(NOBODY, public_bin, "doctor", "--dir", scratch / "none")))
    assert_names(found, "fuse", "Permission denied", "chmod 666")
    assert found["kernel"][0]["verdict"] == "skipped"
    assert_names(found, "executor", "none is installed", "install the package", "warning")
    assert_names(found, "cgroups", "cannot write to", "delegated cgroup", "warning")


def test_a_daemon_in_a_mount_namespace_of_its_own(make_daemon):
    found = findings(make_daemon(prefix=["unshare", "--mount"]).command("doctor"))
    assert_names(found, "mount", "does not propagate", "PrivateTmp")


def test_a_tree_that_was_unmounted_under_the_daemon(daemon):
    run("umount", "--lazy", daemon.dir / "fs")
    assert_names(findings(daemon.command("doctor")), "mount", "has been unmounted", "systemctl restart")
    assert [daemon.api("GET", route).status for route in ("/v1/health", "/v1/ready")] == [503, 503]


def test_the_mount_of_a_killed_daemon_and_its_fix(daemon):
    assert "another daemon is running" in daemon.cli("unmount", check=False).stderr
    daemon.kill_all()
    assert_names(findings(daemon.command("doctor")), "mount", "its daemon has gone", "yarn-sysfs unmount")
    daemon.cli("unmount")
    assert not faults(findings(daemon.command("doctor")))


@pytest.mark.long
def test_a_daemon_that_hangs(daemon):
    pids = [daemon.process.pid, daemon.pids()["agent"]]
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    try:
        assert_names(findings(daemon.command("doctor")), "daemon", "timed out", "restart")
    finally:
        for pid in reversed(pids):
            os.kill(pid, signal.SIGCONT)


def test_a_daemon_of_another_release(daemon):
    found = findings([BIN.with_name("yarn-sysfs-other"), "doctor", "--dir", daemon.dir])
    assert_names(found, "daemon", "+other", "yarn-sysfs upgrade", "warning")


@pytest.mark.parametrize(
    "text, name, verdict, finding",
    [
        ("\n[log\n", "config", "failed", "line 2"),
        ("hadop_conf = 'x'", "config", "warning", "hadop_conf"),
        ("[resources]\nswappiness = 101", "cgroups", "failed", "swappiness"),
        ("hadoop_conf = '/nonexistent'", "yarn", "failed", "/nonexistent"),
        ("[aux_services]\nmanifest = '/nonexistent.json'", "manifest", "failed", "/nonexistent.json"),
        ("[aux_services]\nmanifest = 'webhdfs://127.0.0.1:3/m.json'", "hdfs", "failed", "127.0.0.1:3"),
    ],
)
def test_a_fault_of_the_config(scratch, text, name, verdict, finding):
    (scratch / "config.toml").write_text(text)
    found = findings([BIN, "doctor", "--dir", scratch / "none", "--config", scratch / "config.toml"])
    assert_names(found, name, finding, "", verdict)


def test_a_listener_needs_usable_keys_and_certificates(scratch):
    def examine(cluster):
        (scratch / "config.toml").write_text(f"listen = '127.0.0.1:8051'\n[cluster]\n{cluster}")
        return findings([BIN, "doctor", "--dir", scratch / "none", "--config", scratch / "config.toml"])

    keys = f"token_file = '{scratch}/keys'\n"
    assert_names(examine(""), "cluster", "needs [cluster] token_file", "")
    assert_names(examine(keys), "cluster", f"{scratch}/keys", "")
    run(BIN, "token", "create", scratch / "keys")
    assert examine(keys)["cluster"][0]["verdict"] == "ok"
    tls = f"tls.cert_file = '{scratch}/no.pem'\ntls.key_file = '{scratch}/no.pem'"
    assert_names(examine(keys + tls), "cluster", "no.pem", "")


def test_a_running_daemon_tries_its_own_way_to_hadoop(scratch, make_daemon, public_bin):
    conf = silent_yarn(scratch, {"fs.defaultFS": "hdfs://127.0.0.1:3"})
    daemon = make_daemon(args=["--hadoop-conf", conf])
    found = findings(daemon.command("doctor"))
    assert_names(found, "yarn", "127.0.0.1:1", "start the NodeManager")
    assert_names(found, "yarn", "127.0.0.1:2", "yarn.resourcemanager.webapp.address")
    assert_names(found, "hdfs", "hdfs://127.0.0.1:3", "start the NameNode")

    found = findings(as_user(NOBODY, public_bin, "doctor", "--dir", daemon.dir))
    assert_names(found, "daemon", "only root", "sudo", "warning")


def test_a_real_cluster_answers(cluster, scratch):
    found = findings([BIN, "doctor", "--dir", scratch / "none", "--hadoop-conf", cluster.nodes[0].conf])
    assert [check["verdict"] for check in found["yarn"] + found["hdfs"]] == ["ok"] * 3, found


BROKEN_EXECUTORS = {
    "missing": (lambda it: it.executor.unlink(), "No such file", "install it"),
    "not setuid": (lambda it: it.executor.chmod(0o750), "mode 0750", "chmod 4750"),
    "another group": (
        lambda it: (shutil.chown(it.executor, group="ys-bob"), it.executor.chmod(0o4750)),
        "Permission denied",
        "group ys-daemon",
    ),
    "nosuid mount": (
        lambda it: run("mount", "-o", "remount,bind,nosuid", it.root),
        "not running as root",
        "nosuid",
    ),
    "no policy": (lambda it: setuid.POLICY.unlink(), "executor.toml", "create"),
    "open policy": (
        lambda it: setuid.POLICY.parent.chmod(0o775),
        "writable by others",
        "chmod go-w /etc/yarn-sysfs",
    ),
    "misspelt policy": (lambda it: it.write_policy(rots=[]), "rots", "correct /etc/yarn-sysfs/executor.toml"),
    "caller not admitted": (lambda it: it.write_policy(group="ys-bob"), "not in the group", "groups"),
    "directory not permitted": (lambda it: it.write_policy(roots=[]), "home/node/fs", "add it to roots"),
    "cgroups not permitted": (
        lambda it: it.write_policy(cgroup_roots=[]),
        "/sys/fs/cgroup",
        "add it to cgroup_roots",
    ),
}


@pytest.mark.parametrize("fault", BROKEN_EXECUTORS)
def test_a_fault_of_the_executor(fault):
    damage, finding, fix = BROKEN_EXECUTORS[fault]
    with setuid.installed() as installation:
        config = installation.root / "config.toml"
        config.write_text(
            f"dir = '{installation.home}/node'\n[resources]\nexecutor = '{installation.executor}'"
        )
        doctor = [*setuid.as_user("ys-daemon"), installation.binary, "doctor", "--config", config]
        assert not faults(findings(doctor))
        damage(installation)
        assert_names(findings(doctor), "executor", finding, fix)
