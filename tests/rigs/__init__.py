"""What every end-to-end test shares: where things are, and how to wait."""

import contextlib
import os
import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / os.environ.get("PROFILE", "debug")
BIN = TARGET / "yarn-sysfs"
BENCH = TARGET / "yarn-sysfs-bench"
# Public sample files, which are no part of the project.
CORPUS = Path(os.environ["YARN_SYSFS_CORPUS"]) if os.environ.get("YARN_SYSFS_CORPUS") else None
NOBODY = 65534


def require(condition, reason):
    """Skips a test that cannot run here. Under CI that is a failure."""
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"cannot run: {reason}")


def require_programs(*names):
    for name in names:
        require(shutil.which(name), f"{name} is not installed; run tests/setup")


def released_binary():
    commit = re.search(r"^commit=(\w+)$", (ROOT / "tests/build-released").read_text(), re.MULTILINE)[1]
    binary = TARGET.parent / "released" / commit / "debug" / "yarn-sysfs"
    require(binary.exists(), f"{binary} is not built; run tests/build-released")
    return binary


def wait_until(probe, timeout=30, pause=0.02):
    """Returns the first true result of `probe`. The timeout only ends a test that has failed."""
    deadline = time.monotonic() + timeout
    while not (result := probe()):
        assert time.monotonic() < deadline, f"still false after {timeout} s: {probe}"
        time.sleep(pause)
    return result


def content_of(path):
    """A file's text, or None while it is absent."""
    try:
        return path.read_text()
    except FileNotFoundError:
        return None


def scan(look):
    """Calls `look` again if a file went between its being listed and its being opened."""
    for _ in range(10):
        with contextlib.suppress(FileNotFoundError):
            return look()
    return look()


def is_alive(pid):
    """True until the last thread has ended: the first is a zombie while the files are still open."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return False
    state, threads = fields[0], int(fields[17])
    return state not in "ZX" or threads > 1


def children(pid):
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def wait_until_ended(*pids):
    wait_until(lambda: not any(map(is_alive, pids)))


def as_user(uid, *command):
    return ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups", *map(str, command)]


def run(*command, check=True, timeout=120, **options):
    """Runs a command to its end. Output is text, unless `input` is bytes."""
    text = not isinstance(options.get("input"), bytes)
    done = subprocess.run(list(map(str, command)), capture_output=True, text=text, timeout=timeout, **options)
    assert not check or done.returncode == 0, (
        f"{command} gave {done.returncode}:\n{done.stdout}\n{done.stderr}"
    )
    return done
