"""`seccomp.py NAME,NAME COMMAND...` runs a command for which those system calls do not exist."""

import ctypes
import errno
import os
import struct
import sys

# Calls as recent as these have the same number on every architecture.
NUMBERS = {"pidfd_open": 434, "clone3": 435, "close_range": 436, "openat2": 437, "mount_setattr": 442}
LOAD_NUMBER, IF_EQUAL, RETURN = 0x20, 0x15, 0x06
FAIL, ALLOW = 0x50000, 0x7FFF0000
PR_SET_SECCOMP, FILTER = 22, 2


def without(*names):
    """Goes in front of a command."""
    return [sys.executable, "-I", __file__, ",".join(names)]


def block(names):
    rules = [(LOAD_NUMBER, 0, 0, 0)]
    for name in names:
        rules += [(IF_EQUAL, 0, 1, NUMBERS[name]), (RETURN, 0, 0, FAIL + errno.ENOSYS)]
    rules += [(RETURN, 0, 0, ALLOW)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
    program = struct.pack("HP", len(rules), ctypes.addressof(code))
    assert ctypes.CDLL(None).prctl(PR_SET_SECCOMP, FILTER, program) == 0


if __name__ == "__main__":
    block(sys.argv[1].split(","))
    os.execvp(sys.argv[2], sys.argv[2:])
