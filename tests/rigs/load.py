"""The load generator, which checks the tree's promises, and what a daemon holds meanwhile."""

import contextlib
import json
import os
import subprocess
from pathlib import Path

from rigs import BENCH, children, scan, wait_until

OPERATIONS = {"publish", "watch", "read", "slow read", "listing", "read on an event"}


@contextlib.contextmanager
def under_load(daemon, *args):
    """Yields a dict, which holds the generator's report once the block has ended."""
    report = {}
    command = [BENCH, "load", "--dir", daemon.dir, *map(str, args)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as load:
        try:
            wait_until((daemon.view("load") / "service.json").exists)
            yield report
            report |= json.loads(load.communicate(timeout=250)[0])
        finally:
            load.kill()
    print(report)
    assert set(report["done"]) == OPERATIONS


def holdings(daemon):
    """What would grow if the daemon leaked."""
    return scan(lambda: _holdings(daemon))


def _holdings(daemon):
    processes = [Path(f"/proc/{pid}") for pid in daemon.pids().values()]

    def kilobytes(process):
        lines = (process / "smaps_rollup").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith("Pss_Anon:"))

    shared = [fd for fd in (processes[0] / "fd").iterdir() if os.readlink(fd).startswith("/memfd:")]
    stored = [path for path in (daemon.dir / "state").rglob("*") if path.is_file()]
    return {
        "heap_kib": sum(map(kilobytes, processes)),
        "tree_kib": sum(fd.stat().st_blocks for fd in shared) // 2,
        "descriptors": sum(len(os.listdir(process / "fd")) for process in processes),
        "threads": sum(len(os.listdir(process / "task")) for process in processes),
        "children": len(children(processes[0].name)),
        "inodes": os.statvfs(daemon.dir / "fs").f_files,
        "stored_files": len(stored),
        "stored_kib": sum(path.stat().st_size for path in stored) >> 10,
    }


def assert_no_leak(daemon, before):
    """`before` is from when it had the same applications. Threads and old versions go after a while."""
    slack = {"heap_kib": 4096, "tree_kib": 256, "descriptors": 4, "threads": 3, "stored_kib": 64}

    def excess():
        return {
            key: (before[key], now)
            for key, now in holdings(daemon).items()
            if now > before[key] + slack.get(key, 0)
        }

    with contextlib.suppress(AssertionError):
        wait_until(lambda: not excess(), 15)
    assert not excess(), excess()
