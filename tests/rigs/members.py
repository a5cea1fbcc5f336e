"""Reads `members`, and the manual's recipes."""

import os
import shutil

from rigs import BIN, ROOT, require, wait_until
from rigs.manual import first_block

# Debian's builds, unpacked by tests/setup so that no service or account is installed.
PROGRAMS = ROOT / "target" / "programs" / "usr"


def table(view):
    return [line.split() for line in (view / "members").read_text().splitlines()]


def states(view):
    return {instance: state for _, _, instance, _, _, state, _ in table(view)}


def wait_for_states(view, expected):
    wait_until(lambda: states(view) == expected)


def recipe(heading):
    return first_block("sh", heading)


def program(name):
    path = shutil.which(name, path=f"{PROGRAMS}/bin:{PROGRAMS}/sbin")
    require(path, f"{name} is not unpacked; run tests/setup")
    return path


def environment(daemon):
    return os.environ | {
        "YARN_SYSFS_DIR": str(daemon.dir),
        "PATH": f"{BIN.parent}:{PROGRAMS}/bin:{PROGRAMS}/sbin:{os.environ['PATH']}",
    }


def libraries():
    """The variable with which an unpacked program finds the libraries that were unpacked with it."""
    return {"LD_LIBRARY_PATH": ":".join(map(str, PROGRAMS.glob("lib/*-linux-gnu")))}
