import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from rigs import BIN, require
from rigs.daemon import Daemon

pytest_plugins = [
    "rigs.aux_services",
    "rigs.cluster",
    "rigs.docker",
    "rigs.fleet",
    "rigs.firewall",
    "rigs.machines",
    "rigs.replication",
]

# A shell's background job and nohup ignore these, and every program under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
for ignored in [signal.SIGHUP, signal.SIGQUIT]:
    signal.signal(ignored, signal.SIG_DFL)

MARKER_OF_FIXTURE = {"engine": "docker", "shared_engine": "docker", "session_cluster": "hadoop"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Marks each test by its fixtures. One that needs the same things without a fixture marks itself."""
    for item in items:
        for fixture in MARKER_OF_FIXTURE.keys() & item.fixturenames:
            item.add_marker(MARKER_OF_FIXTURE[fixture])


@pytest.fixture(scope="session", autouse=True)
def private_namespace():
    is_private = os.readlink("/proc/self/ns/mnt") != os.readlink(f"/proc/{os.getppid()}/ns/mnt")
    if not is_private:
        pytest.exit("run the tests with tests/pytest, which keeps their mounts off the host", 2)
    require(BIN.exists(), f"{BIN} is not built")


@pytest.fixture
def scratch():
    """A directory that every user can enter, with a path short enough for a socket."""
    path = Path(tempfile.mkdtemp(prefix="ys-"))
    path.chmod(0o755)
    yield path
    mounts = [line.split()[4] for line in Path("/proc/self/mountinfo").read_text().splitlines()]
    for mount in reversed(mounts):
        if mount.startswith(f"{path}/"):
            subprocess.run(["umount", "--lazy", "--no-canonicalize", mount], capture_output=True)
    shutil.rmtree(path)


@pytest.fixture
def make_daemon(scratch):
    """Makes daemons, started unless `start=False`. Their logs show when a test fails."""
    made = []

    def make(config=None, args=(), *, dir=None, start=True, **options):
        made.append(Daemon(dir or scratch / f"d{len(made)}", config, args, **options))
        return made[-1].start() if start else made[-1]

    yield make
    for daemon in made:
        daemon.close()
        if daemon.log_file.exists():
            print(daemon.log()[-8_000:])


@pytest.fixture
def daemon(make_daemon):
    return make_daemon()


@pytest.fixture(scope="session")
def public_bin():
    """The binary, at a path that other users can reach even when the checkout is private."""
    with tempfile.TemporaryDirectory(prefix="ys-bin-") as dir:
        os.chmod(dir, 0o755)
        yield Path(shutil.copy(BIN, dir))
