"""Boots Debian 12, systemd and Docker on the kernel of rigs.qemu, with no network, and runs commands in it.

The root is made once by debootstrap and cached. Each boot writes to a throwaway copy of its disk.
"""

import contextlib
import os
import select
import shlex
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

from rigs import qemu, require, require_programs, run, wait_until

DISK = qemu.GUESTS / "debian.img"
PACKAGES = "adduser apparmor busybox-static crun curl dbus docker.io inotify-tools kmod man-db procps sudo"
PACKAGES += " systemd-sysv udev"

INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
for module in /modules/*; do insmod $module; done
mkdir -p /dev; mount -t devtmpfs none /dev
until mount -t ext4 /dev/vda /host; do sleep 1; done
mount -t 9p -o trans=virtio,version=9p2000.L,msize=512000 share /host/mnt
mkdir -p /host/usr/lib/modules
mount -t 9p -o trans=virtio,version=9p2000.L,msize=512000,ro,cache=loose modules /host/usr/lib/modules
cp /host/mnt/tests.service /host/etc/systemd/system/
exec switch_root /host /lib/systemd/systemd
"""

# Each line on the second serial port names a script on the share. The answer is its exit code.
UNIT = """[Unit]
After=multi-user.target
[Service]
ExecStart=/bin/bash -c 'exec 3<>/dev/ttyS1; stty -echo -onlcr <&3; echo booted >&3; \\
    while read -r name <&3; do bash -e /mnt/$$name >/mnt/$$name.out 2>&1 </dev/null 3>&-; echo $$? >&3; done'
"""


def make_disk():
    require_programs("debootstrap", "mke2fs")
    DISK.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=DISK.parent) as work:
        root = Path(work, "root")
        include = "--include=" + PACKAGES.replace(" ", ",")
        run("unshare", "--mount", "debootstrap", "--variant=minbase", include, "bookworm", root, timeout=1800)
        shutil.rmtree(root / "var/cache/apt/archives")
        (root / "var/cache/apt/archives/partial").mkdir(parents=True)
        (root / "etc/hostname").write_text("node1\n")
        (root / "etc/hosts").write_text("127.0.0.1 localhost node1\n")
        run("mke2fs", "-q", "-t", "ext4", "-d", root, Path(work, "disk"), "3G", timeout=600)
        Path(work, "disk").rename(DISK)


class Guest:
    def __init__(self, share, line):
        """`share` is at /mnt in the guest."""
        self.share, self.line, self.count = share, line, 0

    def answer(self, timeout):
        assert select.select([self.line], [], [], timeout)[0], f"the guest said nothing for {timeout} s"
        return self.line.makefile().readline().strip()

    def sh(self, script, check=True):
        """Runs `bash -e` as root, and returns what it printed."""
        self.count += 1
        (self.share / f"{self.count}.sh").write_text(script)
        self.line.sendall(f"{self.count}.sh\n".encode())
        code, output = self.answer(900), (self.share / f"{self.count}.sh.out").read_text(errors="replace")
        print(f"$ {script}\n{output}", flush=True)
        assert not check or code == "0", f"{script!r} gave {code}:\n{output}"
        return output.strip()

    def until(self, condition):
        self.sh(f"timeout 180 bash -c {shlex.quote(f'until {condition}; do sleep 1; done')}")


@contextlib.contextmanager
def booted(directory, kernel_arguments=""):
    require_programs(qemu.EMULATOR)
    require(DISK.exists(), f"there is no {DISK}; run tests/setup long")
    share = directory / "share"
    share.mkdir()
    (share / "tests.service").write_text(UNIT)
    modules = ["virtio_pci", "virtio_blk", "crc32c_generic", "ext4", "9pnet_virtio", "9p"]
    arguments = f"systemd.wants=tests.service systemd.default_timeout_start_sec=600 {kernel_arguments}"
    command = qemu.boot_command(directory, INIT, modules, arguments)
    command += ["-serial", f"file:{directory}/console", "-serial", f"unix:{directory}/line,server=on"]
    command += ["-drive", f"file={DISK},format=raw,if=virtio,snapshot=on"]
    command += ["-virtfs", f"local,path={share},mount_tag=share,security_model=none"]
    command += ["-virtfs", f"local,path={qemu.KERNEL}/lib/modules,mount_tag=modules,security_model=none"]
    environment = os.environ | {"TMPDIR": str(directory)}
    with subprocess.Popen(command, env=environment) as emulator, socket.socket(socket.AF_UNIX) as line:
        try:
            wait_until(lambda: line.connect_ex(str(directory / "line")) == 0)
            guest = Guest(share, line)
            assert guest.answer(600) == "booted"
            yield guest
        finally:
            emulator.kill()
            print((directory / "console").read_text(errors="replace")[-5000:])


if __name__ == "__main__":
    if not DISK.exists():
        make_disk()
