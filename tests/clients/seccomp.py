"""Seccomp filters that make a child process see a host without io_uring or O_DIRECT."""

import ctypes
import errno
import os
import platform
import struct

IO_URING_SETUP = 425
OPENAT = {"x86_64": 257, "aarch64": 56}

LOAD, IF_EQUAL, IF_ANY_BIT, RETURN = 0x20, 0x15, 0x45, 0x06
FAIL, ALLOW = 0x0005_0000, 0x7FFF_0000
NUMBER_OFFSET, THIRD_ARGUMENT_OFFSET = 0, 32
PR_SET_SECCOMP, PR_SET_NO_NEW_PRIVS, MODE_FILTER = 22, 38, 2


def without_io_uring(code):
    """A `preexec_fn` after which setting up a ring fails with `code`."""
    return _failing(code, (LOAD, 0, 0, NUMBER_OFFSET), (IF_EQUAL, 0, 1, IO_URING_SETUP))


def without_direct_io():
    """A `preexec_fn` after which O_DIRECT fails as it does on a file system that lacks it."""
    return _failing(
        errno.EINVAL,
        (LOAD, 0, 0, NUMBER_OFFSET),
        (IF_EQUAL, 0, 3, OPENAT[platform.machine()]),
        (LOAD, 0, 0, THIRD_ARGUMENT_OFFSET),
        (IF_ANY_BIT, 0, 1, os.O_DIRECT),
    )


def _failing(code, *tests):
    """Each test is an operation, how far to skip if true and if false, and an operand."""
    steps = [*tests, (RETURN, 0, 0, FAIL | code), (RETURN, 0, 0, ALLOW)]
    program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *it) for it in steps))
    prctl, word = ctypes.CDLL(None).prctl, ctypes.c_ulong

    def install():
        header = struct.pack("HP", len(steps), ctypes.addressof(program))
        assert prctl(PR_SET_NO_NEW_PRIVS, word(1), word(0), word(0), word(0)) == 0
        assert prctl(PR_SET_SECCOMP, word(MODE_FILTER), header) == 0

    return install
