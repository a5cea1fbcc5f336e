"""A real daemon in a directory of its own."""

import contextlib
import http.client
import json
import os
import signal
import socket
import subprocess
from pathlib import Path
from typing import Any, NamedTuple

from rigs import BIN, require, run, wait_until, wait_until_ended


class Reply(NamedTuple):
    status: int
    body: Any


class Daemon:
    def __init__(self, dir, config=None, args=(), binary=BIN, prefix=(), env=None):
        """`config` is TOML text. `prefix` is a command that runs the daemon, such as `setpriv ...`."""
        self.dir = Path(dir)
        self.binary, self.args, self.prefix, self.env = binary, list(args), list(prefix), env or {}
        self.config_file = self.dir.with_name(self.dir.name + ".toml")
        self.log_file = self.dir.with_name(self.dir.name + ".log")
        self.process = None
        if config is not None:
            self.config_file.write_text(config)
            self.args += ["--config", self.config_file]

    def spawn(self):
        require(os.path.exists("/dev/fuse"), "there is no /dev/fuse")
        with self.log_file.open("ab") as log:
            command = [*self.prefix, self.binary, "daemon", "--dir", self.dir, *self.args]
            self.process = subprocess.Popen(
                list(map(str, command)),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=os.environ | self.env,
            )
        return self

    def start(self):
        def serves():
            assert self.process.poll() is None, f"the daemon exited:\n{self.log()}"
            with contextlib.suppress(OSError):
                return self.api("GET", "/v1/status").status == 200

        self.spawn()
        wait_until(serves, 60)
        return self

    def stop(self):
        """Sends SIGTERM and returns the exit code."""
        if self.process.poll() is None:
            self.process.terminate()
        try:
            return self.process.wait(30)
        finally:
            self.process.kill()

    def kill_all(self):
        """Kills every process at once, as a crash of the whole daemon would."""
        pids = self.pids()
        self.process.send_signal(signal.SIGSTOP)
        # The supervisor is killed last. Otherwise a child could notice, and close the tree.
        for role in ["agent", "server", "supervisor"]:
            os.kill(pids[role], signal.SIGKILL)
        self.process.wait()
        wait_until_ended(*pids.values())

    def kill(self, role, sent=signal.SIGKILL):
        """Signals one child, and waits for its replacement."""
        victim = self.pids()[role]
        os.kill(victim, sent)

        def is_replaced():
            with contextlib.suppress(OSError):
                return self.pids().get(role, victim) != victim

        wait_until(is_replaced)

    def close(self):
        if self.process:
            self.stop()
        subprocess.run(["umount", "--lazy", "--no-canonicalize", self.dir / "fs"], capture_output=True)

    def command(self, *args):
        return list(map(str, [self.binary, "--dir", self.dir, *args]))

    def cli(self, *args, **options):
        return run(*self.command(*args), **options)

    def api(self, method, path, body=None):
        """`body` is bytes, or a value to send as JSON. A JSON reply is parsed."""
        connection = http.client.HTTPConnection("localhost")
        connection.sock = socket.socket(socket.AF_UNIX)
        with contextlib.closing(connection):
            connection.sock.settimeout(60)
            connection.sock.connect(str(self.dir / "api.sock"))
            payload = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
            with contextlib.suppress(BrokenPipeError):
                connection.request(method, path, payload)
            reply = connection.getresponse()
            content = reply.read()
            is_json = reply.getheader("content-type") == "application/json"
            return Reply(reply.status, json.loads(content) if is_json else content)

    def publish(self, app, document):
        reply = self.api("PUT", f"/v1/apps/{app}/service", document)
        assert reply.status == 200, reply
        return reply.body

    def status(self):
        return self.api("GET", "/v1/status").body

    def view(self, app):
        return self.dir / "fs" / "apps" / app / "sysfs"

    def pids(self):
        """By role: supervisor, server and agent."""
        return wait_until(lambda: {process["role"]: process["pid"] for process in self.status()["processes"]})

    def log(self):
        return self.log_file.read_text(errors="replace")
