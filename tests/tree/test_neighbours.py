"""One application's or client's misbehaviour stops no other."""

import contextlib
import os
import signal
import socket
import sys
import threading
from pathlib import Path

from rigs import content_of, wait_until
from rigs.documents import padded, service
from rigs.load import assert_no_leak, holdings
from rigs.output import following

# Lists a directory into memory that cannot be paged in, and so stops in the kernel with the directory locked.
STUCK_READER = """
import ctypes, mmap, os, sys
view, backing = os.open(sys.argv[1], os.O_DIRECTORY), os.open(sys.argv[2], os.O_RDONLY)
memory = mmap.mmap(backing, 65536, flags=mmap.MAP_PRIVATE)
print("ready", flush=True)
open(sys.argv[3]).read()
ctypes.CDLL(None).getdents64(view, ctypes.byref(ctypes.c_char.from_buffer(memory)), 4096)
"""


def test_a_reader_frozen_in_the_kernel_blocks_only_its_own_view(make_daemon, scratch):
    daemon, backing = make_daemon(), make_daemon()
    backing.publish("pages", padded(65536))
    for app in ["noisy", "quiet"]:
        daemon.publish(app, service(0))
    os.mkfifo(scratch / "go")
    paths = [daemon.view("noisy"), backing.view("pages") / "service.json", scratch / "go"]
    with following(sys.executable, "-c", STUCK_READER, *paths) as reader:
        reader.expect("ready")
        stopped = backing.pids().values()
        blocked = threading.Thread(target=daemon.publish, args=("noisy", service(1)))
        try:
            for pid in stopped:
                os.kill(pid, signal.SIGSTOP)
            # A thread that has not stopped yet would still serve the page.
            threads = [stat for pid in stopped for stat in Path(f"/proc/{pid}/task").glob("*/stat")]
            wait_until(lambda: all(") T " in (content_of(stat) or ") T ") for stat in threads))
            (scratch / "go").write_text("")
            wait_until(lambda: "filemap_fault" in Path(f"/proc/{reader.process.pid}/stack").read_text())
            blocked.start()
            for version in range(1, 50):
                daemon.publish("quiet", service(version, web=version % 3))
                daemon.publish(f"new{version}", service(version))
                assert (daemon.view("quiet") / "service.json").read_bytes() == service(
                    version, web=version % 3
                )
            daemon.cli("app", "remove", "new1")
            assert blocked.is_alive()
        finally:
            for pid in stopped:
                os.kill(pid, signal.SIGCONT)
        blocked.join()
    assert (daemon.view("noisy") / "service.json").read_bytes() == service(1)


def test_missing_names_cost_no_memory(daemon):
    daemon.publish("noisy", service())
    before, view = holdings(daemon), daemon.view("noisy")
    assert not any(os.path.exists(f"{view}/missing-{index}") for index in range(50_000))
    assert_no_leak(daemon, before)


def test_old_versions_go_when_their_readers_let_go(daemon):
    daemon.publish("noisy", padded(100_000))
    before = holdings(daemon)
    with contextlib.ExitStack() as held:
        for version in range(100):
            held.enter_context((daemon.view("noisy") / "service.json").open())
            daemon.publish("noisy", padded(100_000, f"v{version}"))
        assert holdings(daemon)["inodes"] >= before["inodes"] + 100
    assert_no_leak(daemon, before)


def test_clients_that_stall_are_dropped_and_hold_up_nobody(daemon):
    starts = [
        b"",
        b"GET /v1/sta",
        b"PUT /v1/apps/noisy/service HTTP/1.1\r\nHost: x\r\nContent-Length: 16000000\r\n\r\n{",
    ]
    daemon.publish("quiet", service(0))
    before = holdings(daemon)
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(socket.socket(socket.AF_UNIX)) for _ in range(300)]
        for client, start in zip(clients, starts * 100, strict=True):
            client.connect(str(daemon.dir / "api.sock"))
            client.sendall(start)
            client.settimeout(60)
        daemon.publish("quiet", service(1))
        assert holdings(daemon)["heap_kib"] < before["heap_kib"] + (32 << 10)
        assert {client.recv(12) for client in clients} == {b"", b"HTTP/1.1 408", b"HTTP/1.1 503"}
    assert_no_leak(daemon, before)
