"""A filesystem that passes for a daemon's tree, but holds what no daemon would put there."""

import contextlib
import ctypes
import errno
import os
import stat
import struct
import threading
from pathlib import Path

from rigs import run

LOOKUP, FORGET, GETATTR, READLINK, INIT, BATCH_FORGET = 1, 2, 3, 5, 26, 42
REQUEST = struct.Struct("=IIQQ16x")


@contextlib.contextmanager
def mounted(point, links):
    """`links` maps a path to its target, or to None for a directory. Directories above them are implied."""
    nodes = [None, Path("."), *{part for path in map(Path, links) for part in [path, *path.parents[:-1]]}]

    def attributes(node):
        kind = stat.S_IFLNK if links.get(str(nodes[node])) else stat.S_IFDIR
        return struct.pack("=Q52xII20x", node, kind | 0o755, 1)

    def answer(opcode, node, body):
        if opcode == INIT:
            return 0, struct.pack("=II12xI", 7, 22, 4096)
        if opcode == GETATTR:
            return 0, bytes(16) + attributes(node)
        if opcode == READLINK:
            return 0, os.fsencode(links[str(nodes[node])])
        if opcode != LOOKUP:
            return -errno.ENOSYS, b""
        path = nodes[node] / os.fsdecode(body.rstrip(b"\0"))
        if path not in nodes:
            return -errno.ENOENT, b""
        return 0, struct.pack("=Q32x", nodes.index(path)) + attributes(nodes.index(path))

    def serve():
        with contextlib.suppress(OSError):
            while request := os.read(device, 1 << 16):
                _, opcode, unique, node = REQUEST.unpack_from(request)
                if opcode not in (FORGET, BATCH_FORGET):
                    error, body = answer(opcode, node, request[REQUEST.size :])
                    os.write(device, struct.pack("=IiQ", 16 + len(body), error, unique) + body)

    point.mkdir()
    device = os.open("/dev/fuse", os.O_RDWR)
    options = f"fd={device},rootmode=40000,user_id=0,group_id=0,allow_other"
    assert ctypes.CDLL(None).mount(b"fake", bytes(point), b"fuse.yarn-sysfs", 0, options.encode()) == 0
    server = threading.Thread(target=serve, daemon=True)
    server.start()
    try:
        yield point
    finally:
        run("umount", "--lazy", "--no-canonicalize", point)
        server.join(30)
        os.close(device)
