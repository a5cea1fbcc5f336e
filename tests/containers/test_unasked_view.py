"""With --every-yarn-container, a container that did not ask for a view starts whatever fails."""

import contextlib
import json
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from rigs import BIN, NOBODY, require_programs, run, wait_until
from rigs.containers import VIEW, listed
from rigs.docker import busybox_root
from rigs.operating import silent_yarn

APP = "application_1700000000000_0007"
CONTAINER = "container_1700000000000_0007_01_000002"
SCRIPT = f"cat {VIEW}/app.json 2>/dev/null || echo no view"
DOCUMENT = '{"name": "mine"}'


class Bundle:
    """A busybox container that prints its application's document."""

    def __init__(self, scratch, runtime):
        require_programs(runtime, "busybox")
        self.dir, self.runtime = scratch / "bundle", runtime
        self.root, self.volume, self.log = self.dir / "rootfs", scratch / "volume", scratch / "runtime.log"
        busybox_root(self.root)
        self.volume.mkdir()
        run("runc", "spec", cwd=self.dir)
        self.spec = json.loads((self.dir / "config.json").read_text())
        self.spec["process"] |= {"terminal": False, "args": ["sh", "-c", SCRIPT], "rlimits": []}
        self.spec["mounts"] = [mount for mount in self.spec["mounts"] if mount["type"] != "cgroup"]
        del self.spec["linux"]["resources"]

    def add_volume(self, destination, mode="ro"):
        mount = {"destination": destination, "type": "bind", "source": str(self.volume)}
        self.spec["mounts"].append(mount | {"options": ["rbind", mode]})

    def start(self, dir, id=CONTAINER, *, again=False):
        """Hadoop's own runc runtime gives the container its YARN id, as this does."""
        if not again:
            (self.dir / "config.json").write_text(json.dumps(self.spec))
        wrapper = [
            BIN,
            "--dir",
            dir,
            "oci-runtime",
            "--runtime",
            self.runtime,
            "--every-yarn-container",
            "--",
        ]
        flags = ["--root", self.log.with_name("state"), "--log", self.log]
        prefix = []
        if self.runtime == "crun":
            # It refuses a host that has both versions of cgroups, unless it sees neither.
            hide = 'mount -t tmpfs tmpfs /sys/fs/cgroup; exec "$@"'
            prefix = ["unshare", "--mount", "sh", "-ec", hide, "sh"]
            flags.append("--cgroup-manager=disabled")
        command = [*prefix, *wrapper, *flags, "run", "--bundle", self.dir, id]
        return run(*command, stdin=subprocess.DEVNULL, check=False)

    def output(self, dir, id=CONTAINER, **options):
        done = self.start(dir, id, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()


@pytest.fixture(params=["runc", "crun"])
def bundle(request, scratch):
    return Bundle(scratch, request.param)


@pytest.fixture
def runc_bundle(scratch):
    return Bundle(scratch, "runc")


@pytest.fixture
def daemon(daemon):
    daemon.publish(APP, DOCUMENT.encode())
    return daemon


def test_it_gets_a_read_only_view_and_is_tracked_also_the_second_time(bundle, daemon):
    bundle.spec["process"] |= {"args": ["sh", "-c", f"{SCRIPT}; touch {VIEW}/x 2>&1 || true"]}
    for again in (False, True):
        assert bundle.output(daemon.dir, again=again) == f"{DOCUMENT}touch: {VIEW}/x: Read-only file system"
    assert listed(daemon)[CONTAINER]["app"] == APP
    daemon.stop()
    assert bundle.output(daemon.dir, again=True).startswith("no view")


def read_only(directory):
    run("mount", "--bind", "-o", "ro", directory, directory)


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)


NO_ROOM = {
    "read-only volume": lambda it: it.add_volume("/hadoop"),
    "deeper read-only volume": lambda it: it.add_volume("/hadoop/yarn/"),
    "link to a read-only volume": lambda it: (it.add_volume("/data"), link(it.root / "hadoop", "/data")),
    "read-only disk": lambda it: read_only(it.root),
    "a file": lambda it: (it.root / "hadoop").touch(),
    "dangling link": lambda it: link(it.root / "hadoop", it.volume),
    "link to its programs": lambda it: link(it.root / VIEW[1:], "/bin"),
}


@pytest.mark.parametrize("fault", NO_ROOM)
def test_it_starts_where_the_view_has_no_place(bundle, daemon, fault):
    NO_ROOM[fault](bundle)
    if (bundle.runtime, fault) == ("crun", "read-only disk"):
        # It makes its own mount of the root writable.
        assert bundle.output(daemon.dir) == DOCUMENT
        return
    assert bundle.output(daemon.dir) == "no view"
    assert f"container {CONTAINER} starts without a view: give its image" in bundle.log.read_text()
    assert not [*bundle.volume.iterdir()] and CONTAINER in listed(daemon)


def test_the_view_covers_stock_yarns_copy_which_stays_if_the_daemon_is_down(bundle, daemon):
    (bundle.volume / "sysfs").mkdir()
    (bundle.volume / "sysfs/app.json").write_text("stock")
    bundle.add_volume("/hadoop/yarn")
    assert bundle.output(daemon.dir) == DOCUMENT
    daemon.kill_all()
    assert bundle.output(daemon.dir) == "stock"
    assert "starts without a view: no daemon is listening" in bundle.log.read_text()


def test_it_starts_on_a_node_that_drains(runc_bundle, daemon):
    daemon.cli("drain", "--no-wait")
    assert runc_bundle.output(daemon.dir) == DOCUMENT
    assert "is not tracked: the node is draining" in runc_bundle.log.read_text()


def test_it_starts_when_its_bundle_cannot_be_edited(runc_bundle, daemon):
    (runc_bundle.dir / "config.json").write_text(json.dumps(runc_bundle.spec))
    read_only(runc_bundle.dir)
    assert runc_bundle.output(daemon.dir, again=True) == "no view"
    assert "cannot write" in runc_bundle.log.read_text()


def test_it_starts_when_the_daemon_hangs(runc_bundle, daemon):
    pids = [daemon.process.pid, daemon.pids()["agent"]]
    with contextlib.ExitStack() as stack:
        for pid in pids:
            os.kill(pid, signal.SIGSTOP)
            stack.callback(os.kill, pid, signal.SIGCONT)
        assert runc_bundle.output(daemon.dir) == "no view"
    assert "did not answer in 800ms" in runc_bundle.log.read_text()


@pytest.mark.parametrize("absence", ["stopped", "hung"])
def test_the_daemon_takes_it_up_when_it_is_back(runc_bundle, daemon, absence):
    runc_bundle.add_volume("/out", "rw")
    runc_bundle.spec["process"]["args"] = [
        "sh",
        "-c",
        "touch /out/up; until [ -e /out/end ]; do sleep 0.1; done",
    ]
    pids = [daemon.process.pid, daemon.pids()["agent"]]
    daemon.stop() if absence == "stopped" else [os.kill(pid, signal.SIGSTOP) for pid in pids]
    with ThreadPoolExecutor() as pool:
        ran = pool.submit(runc_bundle.output, daemon.dir)
        try:
            try:
                wait_until((runc_bundle.volume / "up").exists)
            finally:
                daemon.start() if absence == "stopped" else [os.kill(pid, signal.SIGCONT) for pid in pids]
            wait_until(lambda: listed(daemon).get(CONTAINER, {}).get("state") == "running")
        finally:
            (runc_bundle.volume / "end").touch()
        ran.result()


@pytest.mark.parametrize(("id", "hostname"), [("buildah-buildah42", "host"), ("xv1k2", "buildkitsandbox")])
def test_a_build_step_gets_no_view(runc_bundle, daemon, id, hostname):
    runc_bundle.spec["hostname"] = hostname
    runc_bundle.spec["process"]["env"].append(f"YARN_SYSFS_APP={APP}")
    assert runc_bundle.output(daemon.dir, id) == "no view"


def test_a_working_directory_names_only_an_application_of_the_same_user(runc_bundle, make_daemon, scratch):
    daemon = make_daemon(args=["--hadoop-conf", silent_yarn(scratch)])
    daemon.cli("publish", APP, "-", "--user", NOBODY, input=DOCUMENT)
    runc_bundle.spec["process"]["cwd"] = f"/local/usercache/amy/appcache/{APP}/{CONTAINER}"
    for uid, expected in [(NOBODY - 1, "no view"), (NOBODY, DOCUMENT)]:
        runc_bundle.spec["process"]["user"] = {"uid": uid, "gid": uid}
        assert runc_bundle.output(daemon.dir, f"plain-{os.getpid()}") == expected


def test_one_that_asks_is_refused_with_the_cure(runc_bundle, daemon):
    runc_bundle.spec["process"]["env"].append("YARN_CONTAINER_RUNTIME_YARN_SYSFS=true")
    runc_bundle.add_volume("/hadoop")
    done = runc_bundle.start(daemon.dir)
    assert done.returncode != 0 and f"mkdir -p {runc_bundle.volume}/yarn/sysfs`" in done.stderr
    (runc_bundle.volume / "yarn/sysfs").mkdir(parents=True)
    assert runc_bundle.output(daemon.dir) == DOCUMENT
