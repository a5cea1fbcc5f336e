"""Restarts under a descriptor store that polls all that it holds, as systemd's does before 246.

test_systemd.py has the real one.
"""

import contextlib
import os
import select
import socket
import subprocess
import sys
import threading

import pytest

from rigs import BIN, released_binary, run, wait_until

# Becomes the daemon, with the descriptors that argv[1] lists where systemd would put them.
LAUNCH = """
import fcntl, os, sys
held = [fcntl.fcntl(int(fd), fcntl.F_DUPFD_CLOEXEC, 500) for fd in sys.argv[1].split()]
os.closerange(3, 500)
for number, fd in enumerate(held, 3):
    os.dup2(fd, number)
if held:
    os.environ |= {"LISTEN_PID": str(os.getpid()), "LISTEN_FDS": str(len(held))}
os.execv(sys.argv[2], sys.argv[2:])
"""


class Store:
    def __init__(self, path):
        self.path, self.held, self.refused, self.knows_fdpoll = path, {}, [], False
        self.polled, self.has_caught_up = select.epoll(), threading.Semaphore(0)
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.socket.bind(str(path))
        threading.Thread(target=self.serve, daemon=True).start()

    def serve(self):
        while (received := socket.recv_fds(self.socket, 4096, 1))[0] != b"CLOSE":
            said, fds = dict(line.split("=", 1) for line in received[0].decode().split()), received[1]
            if "FDSTOREREMOVE" in said and said["FDNAME"] in self.held:
                self.drop(said["FDNAME"])
            elif "FDSTORE" in said:
                self.add(said["FDNAME"], fds[0], not (self.knows_fdpoll and "FDPOLL" in said))
            elif "BARRIER" in said:
                self.has_caught_up.release()

    def add(self, name, fd, is_polled):
        try:
            if is_polled:
                with contextlib.suppress(PermissionError):
                    self.polled.register(fd, 0)
        except OSError:
            self.refused.append(name)
            os.close(fd)
            return
        if name in self.held:
            assert os.path.sameopenfile(fd, self.held[name]), f"two descriptors are stored as {name}"
            self.drop(name)
        self.held[name] = fd

    def drop(self, name):
        with contextlib.suppress(OSError):
            self.polled.unregister(self.held[name])
        os.close(self.held.pop(name))

    def catch_up(self):
        self.socket.sendto(b"BARRIER=1", str(self.path))
        assert self.has_caught_up.acquire(timeout=30)
        hung_up = dict(self.polled.poll(0))
        for name in [name for name, fd in self.held.items() if fd in hung_up]:
            self.drop(name)

    def start(self, daemon):
        self.catch_up()
        fds = list(self.held.values())
        env = os.environ | {"NOTIFY_SOCKET": str(self.path)}
        if fds:
            env["LISTEN_FDNAMES"] = ":".join(self.held)
        command = [
            sys.executable,
            "-c",
            LAUNCH,
            " ".join(map(str, fds)),
            *daemon.command("daemon", "--fd-store"),
        ]
        served = daemon.log().count("serving") if daemon.log_file.exists() else 0
        with daemon.log_file.open("ab") as log:
            daemon.process = subprocess.Popen(command, pass_fds=fds, env=env, stderr=log)
        wait_until(lambda: daemon.log().count("serving") > served)

    def close(self):
        self.catch_up()
        self.socket.sendto(b"CLOSE", str(self.path))
        for name in list(self.held):
            self.drop(name)


@pytest.fixture
def store(scratch):
    with contextlib.closing(Store(scratch / "notify")) as store:
        yield store


@pytest.fixture
def daemon(store, make_daemon):
    """It stops before the store does."""
    return make_daemon(start=False)


@contextlib.contextmanager
def held_view(daemon):
    """Yields a check that a view which was opened now still follows its application."""
    daemon.publish("shop", {"n": 0})
    view, versions = os.open(daemon.view("shop"), os.O_PATH), iter(range(1, 100))

    def assert_is_live():
        daemon.publish("shop", b'{"n": %d}' % (version := next(versions)))
        assert run("cat", f"/proc/{os.getpid()}/fd/{view}/service.json").stdout == f'{{"n": {version}}}'

    try:
        yield assert_is_live
    finally:
        os.close(view)


def test_a_view_outlives_restarts_an_upgrade_and_a_crash(store, daemon):
    store.start(daemon)
    with held_view(daemon) as assert_is_live:
        for end in [daemon.stop, daemon.stop, daemon.kill_all]:
            daemon.cli("upgrade")
            end()
            store.start(daemon)
            assert_is_live()
    assert store.refused == []


def test_an_aborted_mount_is_replaced_in_the_store(store, daemon):
    store.start(daemon)
    run("umount", "--force", daemon.dir / "fs", check=False)
    wait_until(lambda: "mounting again" in daemon.log())
    with held_view(daemon) as assert_is_live:
        daemon.stop()
        store.start(daemon)
        assert_is_live()


def test_a_view_outlives_restarts_on_the_way_from_the_last_release_and_back(store, daemon):
    store.knows_fdpoll, daemon.binary = True, released_binary()
    store.start(daemon)
    with held_view(daemon) as assert_is_live:
        for binary, by_upgrade in [(BIN, False), (released_binary(), True), (BIN, True)]:
            if by_upgrade:
                daemon.cli("upgrade", "--binary", binary)
            daemon.stop()
            daemon.binary = binary
            store.start(daemon)
            assert_is_live()
