"""Runs a bash script as root on Debian 11's Linux 5.10, emulated, with the host's files read-only.

YARN_SYSFS_TEST_KERNEL names another kernel: a directory with boot/vmlinuz-VERSION and lib/modules/VERSION.
"""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import rigs

GUESTS = Path("/var/cache/yarn-sysfs-tests")
KERNEL = Path(os.environ.get("YARN_SYSFS_TEST_KERNEL", GUESTS / "linux-5.10"))
NEWER_KERNEL = GUESTS / "linux-6.1"
EMULATOR = "qemu-system-x86_64"
BOOT_MODULES = ["virtio_pci", "9pnet_virtio", "9p", "fuse"]

CGROUP_MOUNTS = {
    "v2": "mount -t cgroup2 none /host/sys/fs/cgroup",
    # Controllers that share a hierarchy, and the links to it, as older distributions have them.
    "v1": """mount -t tmpfs none /host/sys/fs/cgroup; cd /host/sys/fs/cgroup
for c in cpu,cpuacct memory pids blkio; do mkdir $c; mount -t cgroup -o $c none $c; done
ln -s cpu,cpuacct cpu; ln -s cpu,cpuacct cpuacct; cd /""",
    # The cpu controller on v1, and all others on v2.
    "mixed": """mount -t tmpfs none /host/sys/fs/cgroup; cd /host/sys/fs/cgroup; mkdir cpu unified
mount -t cgroup -o cpu none cpu; mount -t cgroup2 none unified; cd /""",
}

INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
for module in /modules/*; do insmod $module; done
share=trans=virtio,version=9p2000.L,msize=512000
mount -t 9p -o $share,ro,cache=loose host /host
mount -t proc none /host/proc; mount -t sysfs none /host/sys; mount -t devtmpfs none /host/dev
ln -s /proc/self/fd /host/dev/fd
mount -t tmpfs -o mode=755 none /host/run; mount -t tmpfs none /host/tmp
{cgroups}
for dir in {shown}; do
    case $dir in /tmp/*|/run/*) mkdir -p "/host$dir"; mkdir -p /again
        mount -t 9p -o $share,ro,cache=loose again /again 2>/dev/null; mount --bind "/again$dir" "/host$dir";;
    esac
done
# Linux 5.10 fills its cache of a share one page at a time. A copy that bypasses the cache is far quicker.
mkdir /built /host/run/bin; mount -t 9p -o $share,ro built /built
for name in {programs}; do dd if=/built/$name of=/host/run/bin/$name bs=4M 2>/dev/null; done
chmod +x /host/run/bin/*
mkdir -p /host{out}; mount -t 9p -o $share out /host{out}
ip link set lo up
exec switch_root /host /bin/sh {out}/boot.sh
"""

DISKLESS_INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
for module in /modules/*; do insmod $module; done
mkdir -p /proc /sys /dev /run /tmp /var/lib /etc; echo root:x:0:0::/:/bin/sh > /etc/passwd
mount -t proc none /proc; mount -t sysfs none /sys; mount -t devtmpfs none /dev
mount -t cgroup2 none /sys/fs/cgroup
{script}
poweroff -f
"""

BOOT = """export OUT={out} HOME=/tmp PATH=/run/bin:{binaries}:/usr/sbin:/usr/bin:/sbin:/bin
printf '#!/bin/sh\\nexec /sbin/modprobe -d "%s" "$@"\\n' {kernel} > /run/bin/modprobe
chmod +x /run/bin/modprobe
echo /run/bin/modprobe > /proc/sys/kernel/modprobe
cd /tmp
bash "$OUT/script.sh" > "$OUT/output" 2>&1 < /dev/null
echo $? > "$OUT/code"
busybox poweroff -f
"""


def _pack_initrd(
    directory: Path, kernel: Path, version: str, init: str, modules: list[str], program: Path | None
) -> Path:
    root = directory / "initrd.d"
    for name in ("bin", "host", "modules"):
        (root / name).mkdir(parents=True)
    shutil.copy("/bin/busybox", root / "bin")
    if program:
        subprocess.run(["strip", "-o", root / "bin" / program.name, program], check=True)
        libraries = re.findall(r"/\S+", subprocess.check_output(["ldd", program], text=True))
        subprocess.run(["cp", "--parents", "--dereference", *libraries, root], check=True)
    command = ["/sbin/modprobe", "-d", str(kernel), "-S", version, "--show-depends", "-a", *modules]
    in_order = dict.fromkeys(
        re.findall(r"^insmod (\S+)", subprocess.check_output(command, text=True), re.MULTILINE)
    )
    for index, module in enumerate(in_order):
        shutil.copy(module, root / "modules" / f"{index:02}.ko")
    return pack(root, init)


def pack(root: Path, init: str) -> Path:
    """Makes an initramfs of the directory `root`, beside it."""
    (root / "init").write_text(init)
    (root / "init").chmod(0o755)
    names = "".join(f"{path.relative_to(root)}\n" for path in sorted(root.rglob("*")))
    initrd = root.with_name("initrd")
    initrd.write_bytes(
        subprocess.check_output(["cpio", "--quiet", "-o", "-H", "newc"], cwd=root, input=names.encode())
    )
    return initrd


def boot_command(
    directory: Path,
    init: str,
    modules: list[str],
    arguments: str = "",
    program: Path | None = None,
    kernel: Path = KERNEL,
) -> list[str]:
    """The emulator's command line, with no disk or serial port yet. `init` finds `modules` in /modules."""
    image = next(kernel.glob("boot/vmlinuz-*"))
    version = image.name.removeprefix("vmlinuz-")
    initrd = _pack_initrd(Path(tempfile.mkdtemp(dir=directory)), kernel, version, init, modules, program)
    machine = "-accel tcg -cpu max -smp 2 -m 1024 -nodefaults -nic none -display none -no-reboot".split()
    # With a fixed address, the emulator translates a program only once.
    quicker = "mitigations=off cryptomgr.notests init_on_alloc=0 norandmaps"
    kernel_line = f"console=ttyS0 quiet panic=-1 {quicker} {arguments}"
    return [EMULATOR, *machine, "-kernel", str(image), "-initrd", str(initrd), "-append", kernel_line]


def run(
    script: str,
    tmp_path: Path,
    timeout: float = 150,
    cgroups: str = "v2",
    programs: str = "yarn-sysfs",
    kernel: Path = KERNEL,
) -> subprocess.CompletedProcess[str]:
    """Returns the script's exit code and its output, standard error included.

    In the guest, /tmp and /run are empty scratch space, $OUT is `tmp_path / "out"` and is writable,
    and the built binaries are on PATH. Those in `programs` are copied to /run/bin.
    """
    rigs.require(shutil.which(EMULATOR) is not None, "QEMU is not installed; run tests/setup")
    rigs.require(kernel.exists(), f"there is no guest kernel in {kernel}; run tests/setup")
    out = tmp_path / "out"
    out.mkdir(exist_ok=True)
    (out / "code").unlink(missing_ok=True)
    (out / "output").write_text("")
    (out / "script.sh").write_text(script)

    def quote(path: Path) -> str:
        return shlex.quote(str(path))

    (out / "boot.sh").write_text(
        BOOT.format(out=quote(out), binaries=quote(rigs.BIN.parent), kernel=quote(kernel))
    )
    shown = " ".join(map(quote, (rigs.ROOT, rigs.BIN.parent, kernel)))
    init = INIT.format(cgroups=CGROUP_MOUNTS[cgroups], out=quote(out), shown=shown, programs=programs)
    command = [*boot_command(tmp_path, init, BOOT_MODULES, kernel=kernel), "-serial", "stdio"]
    for tag, path in [("host", "/"), ("again", "/"), ("built", str(rigs.BIN.parent).replace(",", ",,"))]:
        command += [
            "-virtfs",
            f"local,path={path},mount_tag={tag},security_model=none,readonly=on,multidevs=remap",
        ]
    command += ["-virtfs", f"local,path={str(out).replace(',', ',,')},mount_tag=out,security_model=none"]
    try:
        booted = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=timeout, check=False
        )
        console = (booted.stdout + booted.stderr).decode(errors="replace")
    except subprocess.TimeoutExpired as expired:
        console = f"timed out after {timeout} s\n{(expired.stdout or b'').decode(errors='replace')}"
    output = (out / "output").read_text(errors="replace")
    if not (out / "code").exists():
        raise AssertionError(
            f"the guest did not finish its script\n--- console\n{console}\n--- output\n{output}"
        )
    return subprocess.CompletedProcess(command, int((out / "code").read_text()), output, "")


def run_in_initramfs(script: str, tmp_path: Path) -> str:
    """Runs a busybox script on a machine with no disk, whose root holds yarn-sysfs. Returns the console."""
    rigs.require(shutil.which(EMULATOR) and KERNEL.exists(), "QEMU or its kernel is missing; run tests/setup")
    command = boot_command(tmp_path, DISKLESS_INIT.format(script=script), ["fuse"], program=rigs.BIN)
    return rigs.run(
        *command, "-serial", "stdio", stdin=subprocess.DEVNULL, errors="replace", timeout=280
    ).stdout
