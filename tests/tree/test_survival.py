"""Crashes and hangs of the daemon's processes, which a reader must not notice."""

import contextlib
import os
import random
import signal
import threading
import time
from pathlib import Path

import pytest

from rigs import BIN, children, run, wait_until, wait_until_ended
from rigs.documents import padded, service
from rigs.inotify import Watch
from rigs.load import assert_no_leak, holdings, under_load
from rigs.output import following


def kill_at_random(daemon, kills):
    """It asks the kernel for the children, so that one can also be killed while it is starting."""
    rng, supervisor, killed = random.Random(1), daemon.process.pid, []

    def version():
        with contextlib.suppress(ConnectionAbortedError):
            return (daemon.view("load") / "hosts").stat().st_mtime_ns

    while len(killed) < kills:
        # Most kills fall among publishes, and the rest into the recovery from the last kill.
        if rng.random() < 0.7:
            before = version()
            wait_until(lambda before=before: version() != before)
        time.sleep(rng.uniform(0, 0.03))
        if living := [pid for pid in children(supervisor) if pid not in killed[-2:]]:
            killed.append(rng.choice(living))
            os.kill(killed[-1], signal.SIGKILL)


def mount_id(daemon):
    return run("findmnt", "-no", "ID", "--nocanonicalize", "--mountpoint", daemon.dir / "fs").stdout


def test_readers_see_whole_versions_across_ten_thousand_updates(make_daemon, scratch):
    # Waiting for the disk would only slow the updates down.
    run("mount", "--mkdir", "-t", "tmpfs", "tmpfs", scratch / "memory")
    daemon = make_daemon(dir=scratch / "memory" / "d")
    with under_load(daemon, "--updates", 10_000, "--pause", 500) as report:
        pass
    assert report["faults"] == {}
    assert report["done"]["publish"] == 10_000


@pytest.mark.parametrize("kills", [200, pytest.param(1000, marks=pytest.mark.long)])
def test_random_kills_under_load_break_nothing(daemon, kills):
    with under_load(daemon, "--updates", 20):
        pass
    before, mount = holdings(daemon), mount_id(daemon)
    with under_load(daemon, "--readers", 16, "--pause", 2000) as report:
        kill_at_random(daemon, kills)
    assert report["faults"] == {}
    assert sum(process["restarts"] for process in daemon.status()["processes"]) == kills
    assert mount_id(daemon) == mount
    assert_no_leak(daemon, before)


def test_without_resend_a_kill_aborts_a_request_and_never_hangs_one(make_daemon):
    daemon = make_daemon("[fuse]\nresend = false")
    with under_load(daemon, "--readers", 16, "--pause", 2000) as report:
        kill_at_random(daemon, 50)
    assert [
        fault for fault in report["faults"] if "connection abort" not in fault or "publish" in fault
    ] == []


@pytest.mark.parametrize("role", ["server", "agent"])
def test_a_process_that_stops_answering_is_replaced(daemon, role):
    daemon.publish("shop", service(1))
    file = daemon.view("shop") / "service.json"
    file.read_bytes()
    with Watch(file) as watch:
        stopped = daemon.pids()[role]
        os.kill(stopped, signal.SIGSTOP)
        assert file.read_bytes() == service(1)
        wait_until(lambda: "stopped answering" in daemon.log())
        daemon.publish("shop", service(2))
        assert ("close_write", "service.json") in watch.events()
    assert not Path(f"/proc/{stopped}").exists()


def test_a_warm_read_needs_no_process(daemon):
    daemon.publish("shop", padded(1 << 20))
    file, pids = daemon.view("shop") / "service.json", daemon.pids().values()
    run("cat", file)
    run("cat", file)
    try:
        for pid in pids:
            os.kill(pid, signal.SIGSTOP)
        assert run("cat", file, timeout=20).stdout == padded(1 << 20).decode()
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGCONT)


def test_many_readers_need_no_more_threads(daemon):
    daemon.publish("shop", service(1))
    threads = Path(f"/proc/{daemon.pids()['server']}/task")
    before, seen = len(os.listdir(threads)), []

    def read():
        for index in range(20):
            (daemon.view("shop") / f"missing-{index}").exists()
        seen.append(len(os.listdir(threads)))

    readers = [threading.Thread(target=read) for _ in range(200)]
    for step in [threading.Thread.start, threading.Thread.join]:
        for reader in readers:
            step(reader)
    assert len(seen) == 200 and max(seen) <= before + 1


def test_a_change_that_was_stored_but_not_announced_is_announced_after_recovery(daemon):
    daemon.publish("shop", service(1, web=1))
    view, pids = daemon.view("shop"), daemon.pids()

    def publish():
        with contextlib.suppress(OSError):
            daemon.publish("shop", service(2, web=2))

    with Watch(view) as watch:
        os.kill(pids["server"], signal.SIGSTOP)
        publisher = threading.Thread(target=publish)
        publisher.start()
        stored = daemon.dir / "state" / "documents"
        wait_until(lambda: any(b"web-1" in path.read_bytes() for path in stored.iterdir()))
        for role in ["agent", "server"]:
            os.kill(pids[role], signal.SIGKILL)
        publisher.join()
        wait_until(lambda: ("close_write", "service.json") in watch.events())
    assert (view / "service.json").read_bytes() == service(2, web=2)
    assert (view / "components" / "web").read_text() == "web-0.example\nweb-1.example\n"


def test_updates_and_removals_under_readers_that_hold_files_end_in_a_clean_stop(daemon):
    file, is_over, failures = daemon.view("shop") / "service.json", threading.Event(), []

    def read():
        while not is_over.wait(0.002):
            try:
                with file.open("rb", buffering=0) as held:
                    start = held.read(10)
                    time.sleep(0.005)
                    assert len(start + held.read()) == 10_000
            except FileNotFoundError:
                pass
            except Exception as error:
                failures.append(error)

    readers = [threading.Thread(target=read) for _ in range(16)]
    for reader in readers:
        reader.start()
    try:
        for version in range(1000):
            if version % 5 == 4:
                assert daemon.api("DELETE", "/v1/apps/shop").status == 204
            else:
                daemon.publish("shop", padded(10_000, version))
        assert failures == []
        pids = daemon.pids().values()
        assert daemon.stop() == 0
    finally:
        is_over.set()
        for reader in readers:
            reader.join()
    assert [pid for pid in pids if Path(f"/proc/{pid}").exists()] == []
    assert os.listdir(daemon.dir / "fs") == []


@pytest.mark.parametrize("sent", [signal.SIGTERM, signal.SIGKILL])
def test_a_view_whose_daemon_has_gone_fails_and_does_not_pass_for_current(daemon, scratch, sent):
    daemon.publish("shop", service(web=1))
    bound, pids = scratch / "bound", daemon.pids().values()
    run("mount", "--mkdir", "--bind", daemon.view("shop"), bound)
    with following(BIN, "watch", "hosts", env=os.environ | {"YARN_SYSFS_VIEW": str(bound)}) as watcher:
        watcher.expect("web-0")
        daemon.process.send_signal(sent)
        daemon.process.wait()
        wait_until_ended(*pids)
        assert "not connected" in run("cat", bound / "hosts", check=False).stderr
        assert watcher.process.wait(60) == 1 and "not connected" in watcher.text()


def test_the_daemon_starts_again_after_every_process_was_killed(daemon):
    daemon.publish("shop", service(web=2))
    daemon.kill_all()
    daemon.start()
    assert (daemon.view("shop") / "service.json").read_bytes() == service(web=2)
    assert len(mount_id(daemon).split()) == 1
