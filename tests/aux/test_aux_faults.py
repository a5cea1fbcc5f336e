"""Services beside a bad disk, and versions whose files are of no use."""

import contextlib
import errno
import subprocess
import tarfile

import pytest

from rigs import run
from rigs.aux_services import Node, ask, free_port, of_class, program, server
from rigs.disks import read_only, stalled

APP = "application_1700000000000_0001"


def attempts(node):
    return node.daemon.log().count("a service's version did not start")


@contextlib.contextmanager
def counted_opens(path):
    """Yields a list. After the block, it has a line for each open of the file."""
    command = ["inotifywait", "--monitor", "--event", "open", path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as watcher:
        assert any("established" in line for line in watcher.stderr)
        opens = []
        try:
            yield opens
        finally:
            watcher.terminate()
        opens.extend(watcher.stdout)


@pytest.mark.parametrize(("kind", "cause"), [("STATIC", "java_classpath"), ("ARCHIVE", "not a tar")])
def test_a_broken_version_is_downloaded_again_only_when_its_file_changes(node, kind, cause):
    node.write(program("a"))
    pid = node.wait("a")["pid"]
    source = node.manifest.with_name("source")
    with counted_opens(source.parent) as opens:
        for content in "xy":
            source.with_name("next").write_text(content * 1000)
            source.with_name("next").rename(source)
            node.write(of_class("a", "2", "Absent", files=[{"src_file": "source", "type": kind}]))
            enough = attempts(node) + (3 if content == "x" else 2)
            node.until(lambda enough=enough: attempts(node) >= enough)
    node.wait("a", version="1", pid=pid, error=cause)
    assert sum(line.endswith(" source\n") for line in opens) == 2


def test_a_packed_virtualenv_runs(node, scratch):
    run("/usr/bin/python3", "-m", "venv", "--without-pip", scratch / "env")
    (packages,) = scratch.glob("env/lib/python*/site-packages")
    (packages / "packed.py").write_text("print('from the archive')")
    with tarfile.open(node.manifest.with_name("env.tar.gz"), "w:gz") as archive:
        archive.add(scratch / "env", ".")
    (packages / "packed.py").unlink()
    command = '"$AUX_SERVICE_FILES/env.tar.gz/bin/python" -m packed > "$AUX_SERVICE_RECOVERY_DIR/said"'
    files = [{"src_file": "env.tar.gz", "type": "ARCHIVE"}]
    node.write(program("a", command=command, configuration={"files": files}))
    node.wait("a")
    assert (node.services_dir / "a/recovery/said").read_text() == "from the archive\n"


@contextlib.contextmanager
def full(disk):
    with pytest.raises(OSError) as error:
        (disk / "filler").write_bytes(bytes(16 << 20))
    assert error.value.errno == errno.ENOSPC
    try:
        yield
    finally:
        (disk / "filler").unlink()


@pytest.mark.parametrize("trouble", [full, read_only, stalled])
def test_a_service_serves_and_hears_of_jobs_on_a_bad_state_disk(scratch, make_daemon, trouble):
    state = scratch / "d" / "state"
    state.mkdir(parents=True)
    if trouble is stalled:
        run("mkfs.ext4", "-q", scratch / "image", "16M")
        run("mount", "-o", "loop", scratch / "image", state)
        (state / "lost+found").rmdir()
    else:
        run("mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", state)
    port = free_port()
    with contextlib.closing(Node(scratch, make_daemon)) as node:
        node.write(server("a", "1", port))
        pid = node.wait("a")["pid"]
        with trouble(state):
            event = {"event": "application_started", "app": APP, "user": "ann"}
            assert node.relay(event) == ["ok"] and node.events("a") == [event]
            assert node.daemon.api("PUT", "/ws/v1/node/auxiliaryservices", {"services": []}).status >= 500
            node.write(server("a", "2", port))
            node.wait("a", version="1", pid=pid, error="until the state disk works")
            assert ask(port) == "1"
        node.wait("a", version="2")
        node.until((state / "aux-apps" / f"{APP}.json").exists)


def test_a_service_whose_own_disk_is_full_stays_and_gets_its_events_later(scratch, make_node):
    disk = scratch / "d" / "services"
    disk.mkdir(parents=True)
    run("mount", "-t", "tmpfs", "-o", "size=1m,mode=755", "tmpfs", disk)
    node = make_node()
    node.write(program("a"))
    pid = node.wait("a")["pid"]
    event = {"event": "application_started", "app": APP, "user": "ann"}
    with full(disk):
        assert node.relay(event) == ["ok"]
        node.daemon.kill("agent")
        node.daemon.cli("aux", "list")
        node.wait("a", pid=pid, error="No space left")
    node.until(lambda: "error" not in node.service("a"))
    assert node.events("a") == [event] and node.service("a")["pid"] == pid
