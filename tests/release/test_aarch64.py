"""A cross build for aarch64, on an emulated machine. `tests/setup long` installs the tools."""

import os
import shutil

import pytest

from rigs import ROOT, TARGET, qemu, require, require_programs, run
from rigs.operating import assert_shows, blocks

pytestmark = [pytest.mark.long, pytest.mark.qemu, pytest.mark.timeout(3600)]

SYSTEM = qemu.GUESTS / "linux-5.10-arm64"
LIBRARIES = ["ld-linux-aarch64.so.1", "libc.so.6", "libgcc_s.so.1", "libm.so.6"]
TRIPLE = "aarch64-unknown-linux-gnu"
MACHINE = "-machine virt -cpu cortex-a72 -smp 2 -m 1024 -nodefaults -nic none -display none -no-reboot"


def cross_build():
    env = os.environ | {"CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER": "aarch64-linux-gnu-gcc"}
    run(*f"cargo build --locked --bin yarn-sysfs --target {TRIPLE}".split(), cwd=ROOT, env=env, timeout=3000)
    return TARGET.parent / TRIPLE / "debug/yarn-sysfs"


def test_the_readmes_first_command(tmp_path):
    require_programs("aarch64-linux-gnu-gcc", "qemu-system-aarch64")
    require(SYSTEM.exists(), f"there is no {SYSTEM}; run tests/setup long")
    root = tmp_path / "root"
    for name in ["bin", "examples", "lib", "modules"]:
        (root / name).mkdir(parents=True)
    run("aarch64-linux-gnu-strip", "-o", root / "bin/yarn-sysfs", cross_build())
    shutil.copy(SYSTEM / "bin/busybox", root / "bin")
    shutil.copy(next(SYSTEM.glob("lib/modules/*/kernel/fs/fuse/fuse.ko")), root / "modules")
    for name in LIBRARIES:
        shutil.copy(f"/usr/aarch64-linux-gnu/lib/{name}", root / "lib")

    commands, shown = blocks("README.md")[0]
    shutil.copy(ROOT / "examples/demo", root / "examples")
    # The demo begins by building, which has been done for it.
    (root / "bin/cargo").write_text("#!/bin/sh\n")
    (root / "bin/cargo").chmod(0o755)
    initrd = qemu.pack(root, qemu.DISKLESS_INIT.format(script=f"ip link set lo up; uname -m\n{commands}"))
    boot = ["-kernel", next(SYSTEM.glob("boot/vmlinuz-*")), "-initrd", initrd, "-append", "quiet panic=-1"]
    console = run("qemu-system-aarch64", *MACHINE.split(), *boot, "-serial", "stdio", input="", timeout=400)
    # The three workers report in any order.
    shown = shown.splitlines(keepends=True)
    for worker in shown[:3]:
        assert_shows(console.stdout, "".join(["aarch64\n", worker, *shown[3:]]))
