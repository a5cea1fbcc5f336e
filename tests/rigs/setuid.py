"""Installs the setuid executor, its policy and some users, in the tests' own mount namespace only."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import rigs
from rigs.containers import cgroups_of, sh

POLICY = Path("/etc/yarn-sysfs/executor.toml")
GROUP = "ys-daemon"
# Each has a group of the same name and number.
USERS = {
    "ys-daemon": 931,
    "ys-system": 932,
    "ys-allowed": 933,
    "ys-alice": 41001,
    "ys-bob": 41002,
    "ys-banned": 41003,
}
SHARED_GID = 41100


def as_user(user: str) -> list[str]:
    """Goes in front of a command."""
    return ["setpriv", "--reuid", user, "--regid", user, "--init-groups"]


def launch(*command, **fields):
    """The operation that launches `command`."""

    def text(value):
        return {"Unix": list(value.encode())}

    env = [[text(name), text(value)] for name, value in fields.pop("env", {}).items()]
    return {"op": "launch", "command": list(map(text, command)), "env": env, "hide": []} | fields


def named(pid):
    """A process as an operation names it."""
    return {"pid": pid, "started": int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[19])}


@dataclass
class Installation:
    """`root` is a tmpfs that every user may enter. The daemon's user owns `home`, the one permitted root."""

    root: Path

    def __post_init__(self) -> None:
        self.binary = self.root / "bin/yarn-sysfs"
        self.executor = self.root / "bin/yarn-sysfs-executor"
        self.home = self.root / "home"
        self.log = self.root / "executor.log"

    def write_policy(self, **changes: object) -> None:
        policy = {
            "group": GROUP,
            "banned_users": ["ys-banned", "ys-daemon"],
            "allowed_system_users": ["ys-allowed", "ys-banned", "root"],
            "roots": [str(self.home)],
            "cgroup_roots": sorted({str(path) for path in cgroups_of().values()}),
            "log_file": str(self.log),
        }
        POLICY.write_text(
            "".join(f"{key} = {json.dumps(value)}\n" for key, value in (policy | changes).items())
        )
        POLICY.chmod(0o644)

    def make_daemon(self, make, config=None):
        """`make` is the fixture `make_daemon`. The daemon runs as its own user, beside the executor."""
        return make(config, dir=self.home / "node", binary=self.binary, prefix=as_user("ys-daemon"))

    def batch(
        self, operations: object, user: str = "ys-daemon", prefix=(), **options
    ) -> tuple[str | None, str]:
        """Sends the executor a batch. Returns its error, if any, and what a launched command printed."""
        ours, theirs = socket.socketpair()
        # The shell only moves the socket to the descriptor where the executor expects it.
        command = [*prefix, *as_user(user), "sh", "-c", 'exec "$0" batch 3<&0 </dev/null', self.executor]
        with (
            ours,
            subprocess.Popen(command, stdin=theirs, stdout=subprocess.PIPE, text=True, **options) as process,
        ):
            theirs.close()
            ours.sendall(json.dumps(operations).encode())
            ours.shutdown(socket.SHUT_WR)
            answer = json.loads(ours.makefile().read() or "{}")
            printed = process.communicate(timeout=30)[0]
        return (json.dumps(answer["Err"]) if "Err" in answer else None), printed


@contextlib.contextmanager
def installed() -> Iterator[Installation]:
    with contextlib.ExitStack() as undo:
        root = Path(tempfile.mkdtemp(prefix="ys-", dir="/tmp"))
        undo.callback(root.rmdir)
        sh("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", root)
        undo.callback(sh, "umount", "--lazy", root)
        for name in ("bin", "home", "upper", "work"):
            (root / name).mkdir()
        sh(
            "mount",
            "-t",
            "overlay",
            "-o",
            f"lowerdir=/etc,upperdir={root}/upper,workdir={root}/work",
            "overlay",
            "/etc",
        )
        undo.callback(sh, "umount", "--lazy", "/etc")

        with open("/etc/passwd", "a") as passwd, open("/etc/group", "a") as group:
            for name, number in USERS.items():
                passwd.write(f"{name}:x:{number}:{number}::/nonexistent/{name}:/bin/sh\n")
                group.write(f"{name}:x:{number}:\n")
            group.write(f"ys-shared:x:{SHARED_GID}:ys-alice\n")

        installation = Installation(root)
        shutil.chown(installation.home, USERS["ys-daemon"], USERS[GROUP])
        installation.binary.touch()
        sh("mount", "--bind", rigs.BIN, installation.binary)
        shutil.copy(rigs.BIN.with_name("yarn-sysfs-executor"), installation.executor)
        os.chown(installation.executor, 0, USERS[GROUP])
        installation.executor.chmod(0o4750)
        POLICY.parent.mkdir(mode=0o755, exist_ok=True)
        installation.write_policy()
        yield installation
