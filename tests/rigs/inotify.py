"""Raw inotify events, which the kernel has queued by the time a change is acknowledged."""

import ctypes
import os
import struct

MASKS = {
    "modify": 0x2,
    "attrib": 0x4,
    "close_write": 0x8,
    "moved": 0xC0,
    "create": 0x100,
    "delete": 0x200,
    "delete_self": 0x400,
    "ignored": 0x8000,
}
libc = ctypes.CDLL(None, use_errno=True)


class Watch:
    def __init__(self, *paths):
        self.descriptor = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        self.names = {}
        for path in paths:
            self.add(path, path.name)

    def add(self, path, name):
        """Events of the watched file itself come under `name`."""
        watch = libc.inotify_add_watch(self.descriptor, bytes(path), sum(MASKS.values()))
        assert watch > 0, os.strerror(ctypes.get_errno())
        self.names[watch] = name

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.close(self.descriptor)

    def events(self):
        """Each event since the last call, as its kind and the name of its file."""
        try:
            data = os.read(self.descriptor, 1 << 22)
        except BlockingIOError:
            return []
        found = []
        while data:
            watch, mask, _, length = struct.unpack_from("iIII", data)
            name, data = data[16 : 16 + length].rstrip(b"\0").decode(), data[16 + length :]
            found += [(kind, name or self.names[watch]) for kind, bit in MASKS.items() if mask & bit]
        return found
