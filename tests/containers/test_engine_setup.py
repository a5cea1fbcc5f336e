"""`docker-setup` beside another default runtime, and `podman-setup`."""

import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from rigs import BIN, require_programs, run, wait_until
from rigs.containers import VIEW, listed
from rigs.docker import IMAGE, busybox_root, running_engine
from rigs.operating import blocks

GPU = {"path": "/usr/bin/gpu-runtime", "runtimeArgs": ["--platform", "kvm"]}


def set_up(file, *flags, binary=BIN):
    """Returns the default runtime, the wrapper's command line or else the entry's, and what was printed."""
    said = run(binary, "docker-setup", "--engine-config", file, *flags).stdout
    config = json.loads(file.read_text())
    entry = config["runtimes"]["yarn-sysfs"]
    words = [word for word in [entry["path"], *entry.get("runtimeArgs", [])] if word != "/usr/bin/env"]
    if words[0].startswith(f"{file.parent}/yarn-sysfs/"):
        words = re.search(r'(oci-runtime .*) "\$@"', Path(words[0]).read_text())[1].split()
    return config.get("default-runtime"), " ".join(words), said


def test_the_wrapper_chains_to_the_default_runtime_however_often_it_is_set_up(scratch):
    file = scratch / "daemon.json"
    file.write_text(json.dumps({"default-runtime": "gpu", "runtimes": {"gpu": GPU}}))
    chained = "oci-runtime --runtime /usr/bin/gpu-runtime -- --platform kvm"
    assert set_up(file)[:2] == ("gpu", chained)
    for flags in (["--default-runtime"], ["--default-runtime"], [], ["--runtime=gpu"]):
        default, arguments, said = set_up(file, *flags)
        assert (default, arguments) == ("yarn-sysfs", chained) and "no longer" not in said
    for _ in range(2):
        assert set_up(file, "--undo")[:2] == ("gpu", "/usr/bin/gpu-runtime --platform kvm")

    default, arguments, said = set_up(file, "--default-runtime", "--runtime=crun")
    assert arguments == "oci-runtime --runtime crun --" and "no longer use /usr/bin/gpu-runtime" in said
    assert set_up(file, "--undo")[:2] == ("yarn-sysfs", "crun")
    assert set_up(file)[1] == "oci-runtime --runtime crun --"


@pytest.mark.parametrize("runtimes", [{}, {"kata": {"runtimeType": "io.containerd.kata.v2"}}])
def test_a_default_that_is_no_program_is_not_replaced(scratch, runtimes):
    file = scratch / "daemon.json"
    file.write_text(before := json.dumps({"default-runtime": "kata", "runtimes": runtimes}))
    done = run(BIN, "docker-setup", "--engine-config", file, "--default-runtime", check=False)
    assert done.returncode == 1 and '"kata"' in done.stderr and file.read_text() == before


def test_an_engine_that_has_runtimes_on_its_command_line_is_left_able_to_start(scratch):
    file = scratch / "daemon.json"
    file.write_text(before := json.dumps({"pidfile": f"{scratch}/pid"}))
    with subprocess.Popen(
        ["sh", "-c", "read x", "--add-runtime=gpu=/bin/gpu"], stdin=subprocess.PIPE
    ) as engine:
        (scratch / "pid").write_text(str(engine.pid))
        done = run(BIN, "docker-setup", "--engine-config", file, check=False)
    assert "dockerd runs with --add-runtime" in done.stderr and file.read_text() == before


@pytest.mark.docker
def test_a_real_engine_keeps_its_default_runtime_through_set_up_and_undo(scratch, daemon):
    vendor, calls = scratch / "vendor", scratch / "calls"
    vendor.write_text(f'#!/bin/sh\necho "$*" >> {calls}; shift 2; exec runc "$@"\n')
    vendor.chmod(0o755)
    settings = {"default-runtime": "gpu", "runtimes": {"gpu": GPU | {"path": str(vendor)}}}
    with running_engine(settings) as engine:

        def reload(expected, *flags):
            set_up(engine.dir / "daemon.json", "--dir", daemon.dir, *flags)
            engine.process.send_signal(signal.SIGHUP)
            wait_until(lambda: engine.docker("info", "-f", "{{.DefaultRuntime}}").stdout == f"{expected}\n")

        def creations():
            lines = calls.read_text().splitlines()
            return sum(line.startswith("--platform kvm ") and " create " in line for line in lines)

        reload("yarn-sysfs", "--default-runtime")
        assert "hadoop" not in engine.run("--rm", IMAGE, "ls", "/").stdout and creations() == 1
        engine.run("-d", "--name=web", "-e", "YARN_SYSFS_APP=shop", IMAGE, "sleep", "600")
        assert engine.docker("exec", "web", "cat", f"{VIEW}/node.json").stdout and creations() == 2

        reload("gpu", "--undo")
        daemon.stop()
        engine.docker("restart", "--time=0", "web")
        assert creations() == 3


@pytest.mark.docker
@pytest.mark.parametrize(
    "newer", [pytest.param(False, marks=pytest.mark.long), True], ids=["docker-20", "docker-26"]
)
def test_running_containers_outlive_a_new_set_up_and_the_removal_of_the_program(scratch, daemon, newer):
    installed = shutil.copy(BIN, scratch / "yarn-sysfs")
    polite = ["sh", "-c", "trap 'exit 7' TERM; echo up; sleep 600 & wait"]
    asks = "--env=YARN_CONTAINER_RUNTIME_YARN_SYSFS=true"
    by_hand = {"path": str(installed), "runtimeArgs": ["oci-runtime", "--dir", str(daemon.dir), "--"]}
    settings = {"default-runtime": "yarn-sysfs", "runtimes": {"yarn-sysfs": by_hand}}
    with running_engine(settings, newer=newer) as engine:
        config, names = engine.dir / "daemon.json", []

        def start_two():
            for flags in ([], [asks]):
                names.append(engine.run("-d", *flags, IMAGE, *polite).stdout.strip())
                wait_until(lambda: engine.docker("logs", names[-1]).stdout)

        def reload(*flags):
            set_up(config, "--dir", daemon.dir, *flags, binary=installed)
            entry = json.loads(config.read_text())["runtimes"]["yarn-sysfs"]
            engine.process.send_signal(signal.SIGHUP)
            runtimes = ["info", "-f", "{{json .Runtimes}}"]
            wait_until(
                lambda: entry.items() <= json.loads(engine.docker(*runtimes).stdout)["yarn-sysfs"].items()
            )

        start_two()
        for flags in ([], ["--every-yarn-container"]):
            reload(*flags)
            start_two()
        reload("--undo")
        daemon.stop()
        os.remove(installed)
        for name in names:
            engine.docker("exec", name, "true")
        engine.docker("stop", *names)
        assert [engine.inspect(name, "State.ExitCode") for name in names] == ["7"] * 6
        engine.docker("start", *names)


def test_the_script_runs_the_wrapped_runtime_once_the_program_has_gone(scratch):
    installed, file = shutil.copy(BIN, scratch / "installed"), scratch / "daemon.json"
    file.write_text(
        json.dumps({"runtimes": {"say": {"path": "/bin/echo", "runtimeArgs": ["--its", "flag"]}}})
    )
    set_up(file, "--runtime=say", binary=installed)
    [script] = (scratch / "yarn-sysfs").iterdir()
    assert json.loads(file.read_text())["runtimes"]["yarn-sysfs"] == {"path": str(script)}
    run(installed, "podman-setup", "--script", scratch / "podman", "--runtime=/bin/echo")
    os.remove(installed)
    assert run(script, "state", "a  b").stdout == "--its flag state a  b\n"
    assert run(scratch / "podman", "state").stdout == "state\n"


@pytest.fixture
def podman_env(scratch):
    """Keeps Podman's storage and locks to this test, and its cgroups off. `sudo` is a stand-in."""
    require_programs("podman", "crun")
    (scratch / "storage.conf").write_text(
        f'[storage]\ndriver = "vfs"\ngraphroot = "{scratch}/graph"\nrunroot = "{scratch}/run"\n'
    )
    (scratch / "containers.conf").write_text(f"""
        [containers]
        netns = "host"
        cgroups = "disabled"
        default_ulimits = []
        [network]
        network_config_dir = "{scratch}/net"
        [engine]
        runtime = "crun"
        runtime_supports_nocgroup = ["crun", "yarn-sysfs-runtime"]
        cgroup_manager = "cgroupfs"
        events_logger = "none"
        lock_type = "file"
        tmp_dir = "{scratch}/tmp"
    """)
    (scratch / "sudo").symlink_to(shutil.which("env"))
    return os.environ | {
        "CONTAINERS_CONF": str(scratch / "containers.conf"),
        "CONTAINERS_STORAGE_CONF": str(scratch / "storage.conf"),
        "PATH": f"{scratch}:{BIN.parent}:{os.environ['PATH']}",
    }


def test_podman_gives_a_view_by_the_documented_commands(scratch, daemon, podman_env):
    daemon.publish("shop", b'{"name": "shop"}\n')
    run("tar", "-C", busybox_root(scratch / "image"), "-cf", scratch / "image.tar", ".")
    [documented] = [commands for commands, _ in blocks("docs/docker.md") if "podman-setup" in commands]
    script = f"""
        for dir in /usr/local/bin /run /var/lib /sys/fs/cgroup; do mount -t tmpfs tmpfs $dir; done
        podman import {scratch}/image.tar localhost/image >/dev/null
        {documented.replace("IMAGE", "--pull=never localhost/image")}
        yarn-sysfs podman-setup >/dev/null
        podman --runtime /usr/local/bin/yarn-sysfs-runtime run -d --name web --stop-timeout 0 \\
            --annotation io.github.yarnsysfs.app=shop --pull=never localhost/image sleep 600 >/dev/null
        trap 'podman rm -f web >/dev/null' EXIT
        podman exec web sh -c 'echo $YARN_SYSFS_APP'
        podman import --change 'ENV YARN_SYSFS_APP=shop' {scratch}/image.tar localhost/greedy >/dev/null
        podman --runtime /usr/local/bin/yarn-sysfs-runtime run --rm --pull=never localhost/greedy \\
            sh -c 'cat {VIEW}/service.json || echo no view'
    """
    env = podman_env | {"YARN_SYSFS_DIR": str(daemon.dir)}
    printed = run("unshare", "--mount", "sh", "-ec", script, env=env).stdout
    assert printed.splitlines()[1:] == ['{"name": "shop"}', "shop", "no view"]
    assert [container["app"] for container in listed(daemon).values()] == ["shop", "shop"]


def test_podman_setup_replaces_no_other_program(scratch):
    (scratch / "mine").write_text("#!/bin/sh\n")
    done = run(BIN, "podman-setup", "--script", scratch / "mine", "--runtime", "/bin/true", check=False)
    assert "is another program" in done.stderr and (scratch / "mine").read_text() == "#!/bin/sh\n"
