"""Upgrades between two builds, which a reader must not notice."""

import json
import os
import shutil
import signal
import socket
import subprocess
import threading
import time

import pytest

from rigs import BIN, NOBODY, require, run, wait_until
from rigs.docker import IMAGE
from rigs.documents import service
from rigs.inotify import Watch
from rigs.load import assert_no_leak, holdings, under_load

OTHER_BUILD = BIN.with_name("yarn-sysfs-other")
READER = (
    "cd /hadoop/yarn/sysfs; while :; do grep -q '\"}$' service.json && ls >/dev/null || echo failed; done"
)


@pytest.fixture
def other_build():
    require(OTHER_BUILD.exists(), f"{OTHER_BUILD} is not built; run tests/build")
    return OTHER_BUILD


def release(binary):
    return run(binary, "--version").stdout.split()[1]


def binaries(daemon):
    return {os.readlink(f"/proc/{pid}/exe") for pid in daemon.pids().values()}


def keep_connecting(daemon, is_over, outcomes):
    """Makes one request on each connection, and never repeats one."""
    while not is_over.wait(0.005):
        try:
            with socket.socket(socket.AF_UNIX) as client:
                client.connect(str(daemon.dir / "api.sock"))
                client.sendall(b"GET /v1/apps HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n")
                outcomes.add(client.recv(12))
        except OSError as error:
            outcomes.add(repr(error))


@pytest.mark.parametrize("resend", ["true", "false"])
def test_twenty_upgrades_under_load_and_one_to_a_broken_binary(make_daemon, engine, other_build, resend):
    assert release(BIN) != release(other_build)
    daemon = make_daemon(f"[fuse]\nresend = {resend}")
    with under_load(daemon, "--updates", 20):
        pass
    before, is_over, outcomes = holdings(daemon), threading.Event(), set()
    volume = f"{daemon.view('load')}:/hadoop/yarn/sysfs:ro"
    container = engine.run("-d", f"--user={NOBODY}", "-v", volume, IMAGE, "sh", "-c", READER).stdout.strip()
    caller = threading.Thread(target=keep_connecting, args=(daemon, is_over, outcomes))
    caller.start()
    try:
        with under_load(daemon, "--pause", 1000) as report:
            for binary in [other_build, BIN] * 10:
                assert json.loads(daemon.cli("upgrade", "--binary", binary, "--json").stdout)[
                    "to"
                ] == release(binary)
                assert binaries(daemon) == {str(binary.resolve())}
                time.sleep(0.1)
            pids = daemon.pids()
            assert daemon.cli("upgrade", "--binary", shutil.which("false"), check=False).returncode == 1
            assert daemon.pids() == pids
    finally:
        is_over.set()
        caller.join()
    assert report["faults"] == {}
    assert outcomes == {b"HTTP/1.1 200"}
    inside = engine.docker("exec", container, "cat", "/hadoop/yarn/sysfs/service.json").stdout
    assert inside == (daemon.view("load") / "service.json").read_text()
    logs = engine.docker("logs", container)
    assert logs.stdout + logs.stderr == ""
    engine.remove_containers()
    assert_no_leak(daemon, before)


def test_an_old_watch_and_an_open_file_outlast_an_upgrade_and_a_kill(daemon, other_build):
    daemon.publish("shop", service(1))
    file = daemon.view("shop") / "service.json"
    with Watch(file) as watch, file.open("rb") as held:
        daemon.cli("upgrade", "--binary", other_build)
        daemon.kill("server")
        assert binaries(daemon) == {str(other_build.resolve())}
        daemon.publish("shop", service(2))
        assert watch.events() == [("modify", "service.json"), ("close_write", "service.json")]
        assert (held.read(), file.read_bytes()) == (service(1), service(2))


def test_readers_do_not_wait_for_a_retiring_agent_whose_server_has_died(daemon, other_build):
    daemon.publish("shop", service(1))
    pids = daemon.pids()
    # It stands for an agent that waits for the server to finish a publish.
    os.kill(pids["agent"], signal.SIGSTOP)
    with subprocess.Popen(daemon.command("upgrade", "--binary", other_build)) as upgrade:
        time.sleep(1)
        os.kill(pids["server"], signal.SIGKILL)
        # With a server, it would have four seconds more.
        wait_until(lambda: not os.path.exists(f"/proc/{pids['agent']}"), 3)
    assert upgrade.returncode == 0
    assert (daemon.view("shop") / "service.json").read_bytes() == service(1)


def test_a_binary_that_cannot_start_changes_nothing(daemon, scratch):
    (scratch / "cut").write_bytes(BIN.read_bytes()[:100_000])
    (scratch / "text").write_text("not a program")
    (scratch / "cut").chmod(0o755)
    os.mkfifo(scratch / "pipe")
    pids = daemon.pids()
    for binary in [scratch / "missing", scratch / "cut", scratch / "text", scratch / "pipe", scratch]:
        refusal = daemon.cli("upgrade", "--binary", binary, check=False).stderr
        assert "goes on as before" in refusal and str(binary) in refusal
    assert daemon.pids() == pids


def test_a_binary_that_cannot_read_the_state_changes_nothing(daemon, other_build):
    pids = daemon.pids()
    (daemon.dir / "state" / "format.json").write_text('{"major": 99, "minor": 0}')
    assert "format 99.0" in daemon.cli("upgrade", "--binary", other_build, check=False).stderr
    assert daemon.pids() == pids


def test_the_old_binary_comes_back_when_the_new_one_fails_late(make_daemon, other_build):
    daemon = make_daemon("")
    daemon.publish("shop", service(1))
    with socket.create_server(("127.0.0.1", 0)) as taken, Watch(daemon.view("shop")) as watch:
        keys = daemon.dir / "keys"
        daemon.cli("token", "create", keys)
        daemon.config_file.write_text(
            f'listen = "127.0.0.1:{taken.getsockname()[1]}"\n[cluster]\ntoken_file = "{keys}"'
        )
        assert "cannot listen on" in daemon.cli("upgrade", "--binary", other_build, check=False).stderr
        daemon.publish("shop", service(2))
        assert ("close_write", "service.json") in watch.events()
    assert binaries(daemon) == {str(BIN.resolve())}


def test_an_upgrade_reads_the_config_again_and_a_crash_does_not(make_daemon):
    daemon = make_daemon('host = "first"')
    daemon.config_file.write_text('host = "half')
    daemon.kill("agent")
    assert "line 1" in daemon.cli("upgrade", check=False).stderr
    assert daemon.status()["node"]["host"] == "first"
    daemon.config_file.write_text('host = "second"')
    daemon.cli("upgrade")
    assert daemon.status()["node"]["host"] == "second"
