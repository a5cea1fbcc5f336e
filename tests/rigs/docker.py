"""A private Docker engine, with an image made from the local busybox.

It has no network, and shares the tests' mount namespace as a slave, so it sees the trees that they mount.
"""

import contextlib
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from rigs import BIN, ROOT, require, require_programs, run, scan, wait_until

IMAGE = "busybox-local"
# Docker 26 with its containerd and Compose 2, unpacked by tests/setup.
NEWER = ROOT / "target/programs/docker-26/usr"
# With YARN_SYSFS_TEST_DOCKER=26, every test gets that engine.
ALL_ON_NEWER = os.environ.get("YARN_SYSFS_TEST_DOCKER") == "26"


def busybox_root(root):
    for name in ["bin", "proc", "sys", "dev", "tmp"]:
        (root / name).mkdir(parents=True)
    (root / "tmp").chmod(0o1777)
    shutil.copy(shutil.which("busybox"), root / "bin")
    for applet in set(run("busybox", "--list").stdout.split()) - {"busybox"}:
        (root / "bin" / applet).symlink_to("busybox")
    return root


class Engine:
    def __init__(self, dir, settings=None, newer=ALL_ON_NEWER):
        """`settings` are added to daemon.json."""
        require_programs("dockerd", "docker", "runc", "busybox")
        self.dir = Path(dir)
        self.cgroup_parent = f"yarn-sysfs-engine-{os.getpid()}-{self.dir.name}"
        self.env = os.environ | {"DOCKER_HOST": f"unix://{self.dir}/sock", "DOCKER_BUILDKIT": "0"}
        if newer:
            require(NEWER.exists(), "Docker 26 is not unpacked; run tests/setup")
            self.env["PATH"] = f"{NEWER}/bin:{NEWER}/sbin:{self.env['PATH']}"
        self.settings = {} if newer else {"deprecated-key-path": f"{self.dir}/key.json"}
        self.settings |= {
            "data-root": f"{self.dir}/data",
            "exec-root": f"{self.dir}/exec",
            "pidfile": f"{self.dir}/pid",
            "hosts": [self.env["DOCKER_HOST"]],
            "bridge": "none",
            "iptables": False,
            "ip-forward": False,
            "ip-masq": False,
            # Relative, so that containers stay below the tests' own cgroup.
            "cgroup-parent": self.cgroup_parent,
            "exec-opts": ["native.cgroupdriver=cgroupfs"],
        } | (settings or {})

    def start(self):
        (self.dir / "daemon.json").write_text(json.dumps(self.settings))
        # The tests' namespace began private, so this shares nothing with the host.
        run("mount", "--make-rshared", "/")
        script = 'mount -t tmpfs run /run; mount -t tmpfs opt /opt; mount --make-rshared /; exec "$@"'
        command = ["unshare", "-m", "--propagation=slave", "sh", "-ec", script, "sh", "dockerd"]
        with (self.dir / "log").open("w") as log:
            self.process = subprocess.Popen(
                [*command, "--config-file", self.dir / "daemon.json"], stdout=log, stderr=log, env=self.env
            )

        def answers():
            assert self.process.poll() is None, (self.dir / "log").read_text()
            return self.docker("version", check=False).returncode == 0

        wait_until(answers, 90)
        self.import_busybox()
        return self

    def import_busybox(self):
        root = busybox_root(self.dir / "rootfs")
        run("tar", "-C", root, "-cf", self.dir / "image.tar", ".")
        self.docker("import", self.dir / "image.tar", IMAGE)

    def docker(self, *args, **options):
        return run("docker", *args, env=self.env, **options)

    def run(self, *args, **options):
        """`docker run` with no network and no pull."""
        return self.docker("run", "--pull=never", "--network=none", *args, **options)

    def inspect(self, container, field):
        return self.docker("inspect", f"--format={{{{.{field}}}}}", container).stdout.strip()

    def image_with(self, name, *instructions):
        """Busybox with Dockerfile instructions such as ENV."""
        self.docker("import", *[f"--change={it}" for it in instructions], self.dir / "image.tar", name)
        return name

    def remove_containers(self):
        if containers := self.docker("ps", "-aq").stdout.split():
            self.docker("rm", "-f", *containers)

    def stop(self):
        self.remove_containers()
        self.process.terminate()
        self.process.wait(60)
        ours = scan(lambda: [*Path("/sys/fs/cgroup").glob(f"**/{self.cgroup_parent}/**")])
        for cgroup in sorted(ours, reverse=True):
            with contextlib.suppress(FileNotFoundError):
                cgroup.rmdir()


@contextlib.contextmanager
def running_engine(settings=None, **options):
    with tempfile.TemporaryDirectory(prefix="ys-docker-") as dir:
        engine = Engine(dir, settings, **options).start()
        try:
            yield engine
        finally:
            engine.stop()


@contextlib.contextmanager
def engine_with_wrapper():
    """An engine that `docker-setup` has configured, for a daemon in `engine.dir / "node"`."""
    with tempfile.TemporaryDirectory(prefix="ys-") as name:
        top = Path(name)
        top.chmod(0o755)
        flags = ["--dir", top / "node", "--engine-config", top / "ours.json", "--engine-socket", top / "sock"]
        run(BIN, "docker-setup", *flags)
        engine = Engine(top, json.loads((top / "ours.json").read_text())).start()
        try:
            yield engine
        finally:
            engine.stop()


@pytest.fixture(scope="session")
def shared_engine():
    with running_engine() as engine:
        yield engine


@pytest.fixture
def engine(shared_engine):
    yield shared_engine
    shared_engine.remove_containers()
