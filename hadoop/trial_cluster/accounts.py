"""The users of a secure cluster. They exist only in its mount namespace, in an overlay on /etc."""

import os
from pathlib import Path

from . import programs
from .errors import ClusterError

HADOOP_GROUP = "hadoop"
# This group's members may call the setuid yarn-sysfs-executor.
EXECUTOR_GROUP = "yarn-sysfs"
SERVER_USERS = ("yarn", "hdfs")
JOB_USERS = ("alice", "bob")

UIDS = {"yarn": 951, "hdfs": 952, "alice": 41011, "bob": 41012}
GIDS = {HADOOP_GROUP: 950, EXECUTOR_GROUP: 953, "alice": 41011, "bob": 41012}


def primary_gid(user: str) -> int:
    return GIDS[HADOOP_GROUP if user in SERVER_USERS else user]


def as_user(user: str) -> list[str]:
    """Goes in front of a command."""
    if user not in UIDS:
        raise ClusterError(f"the cluster has no user {user!r}; there are {', '.join(UIDS)}")
    return ["setpriv", f"--reuid={UIDS[user]}", f"--regid={primary_gid(user)}", "--init-groups"]


def give(path: Path, user: str, mode: int) -> None:
    os.chown(path, UIDS[user], primary_gid(user))
    path.chmod(mode)


def make_dir(path: Path, user: str, mode: int = 0o755) -> None:
    path.mkdir(exist_ok=True)
    give(path, user, mode)


def cover_etc(scratch: Path, files: dict[str, str]) -> None:
    """Lays the users and `files` over /etc, in the caller's mount namespace, which must be private."""
    users = [f"{name}:x:{uid}:{primary_gid(name)}::/nonexistent:/bin/bash" for name, uid in UIDS.items()]
    groups = [f"{name}:x:{gid}:{'yarn' if name == EXECUTOR_GROUP else ''}" for name, gid in GIDS.items()]
    files = files | {"passwd": _with_rows("passwd", users), "group": _with_rows("group", groups)}
    scratch.mkdir(exist_ok=True)
    # An overlay cannot keep its changes on every filesystem, but it can on this one.
    programs.run("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", scratch)
    (scratch / "work").mkdir()
    for name, text in files.items():
        path = scratch / "upper" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    layers = f"lowerdir=/etc,upperdir={scratch}/upper,workdir={scratch}/work"
    programs.run("mount", "-t", "overlay", "-o", layers, scratch, "/etc")


def uncover_etc(scratch: Path) -> None:
    """Undoes `cover_etc`, if that was called in this mount namespace."""
    for line in reversed(Path("/proc/self/mounts").read_text().splitlines()):
        source, target = line.split()[:2]
        if str(scratch) in (source, target):
            programs.run("umount", "--lazy", target)


def _with_rows(name: str, rows: list[str]) -> str:
    """One of the host's account files, with `rows` in place of any that share a name or an id."""

    def keys(row: str) -> set[str]:
        return set(row.split(":")[0:3:2])

    taken = set().union(*map(keys, rows))
    kept = [row for row in Path("/etc", name).read_text().splitlines() if not keys(row) & taken]
    return "".join(f"{row}\n" for row in kept + rows)
