"""Cgroups for the NodeManagers of a secure cluster, beneath those of whoever starts it."""

import contextlib
import os
from pathlib import Path

from . import accounts
from .layout import Node

# The controllers that Hadoop's CPU and memory handlers use.
CONTROLLERS = ("cpu", "cpuacct", "memory")


def own() -> dict[str, Path]:
    """This process's cgroup for each mounted v1 controller. The v2 hierarchy has the name ""."""
    paths: dict[str, str] = {}
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, names, path = line.split(":", 2)
        paths |= dict.fromkeys(names.split(","), path)
    found = {}
    for line in Path("/proc/self/mountinfo").read_text().splitlines():
        fields = line.split()
        root, mount, kind, options = fields[3], fields[4], fields[-3], fields[-1]
        for name in {"cgroup": options.split(","), "cgroup2": [""]}.get(kind, []):
            if name in paths and Path(paths[name]).is_relative_to(root):
                found[name] = mount / Path(paths[name]).relative_to(root)
    return found


def can_delegate() -> bool:
    """Hadoop has no handlers for cgroup v2 before 3.5, so the cluster gives it only v1."""
    return own().keys() >= set(CONTROLLERS)


def delegate(node: Node, mark: str) -> None:
    """Fills `node.cgroups` with links that Hadoop takes for the controllers' mounts."""
    node.cgroups.mkdir()
    parents = own()
    for name in CONTROLLERS:
        cgroup = parents[name] / f"trial-{mark[:8]}-{node.name}"
        (node.cgroups / name).symlink_to(cgroup)
        accounts.make_dir(cgroup, "yarn")


def remove(node: Node) -> None:
    for link in node.cgroups.glob("*"):
        for directory, _, _ in os.walk(link.resolve(), topdown=False):
            with contextlib.suppress(FileNotFoundError):
                os.rmdir(directory)
