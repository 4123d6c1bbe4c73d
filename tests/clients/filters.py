"""Seccomp filters, to be put on a process between its fork and its exec."""

import ctypes

ALLOW, KILL_PROCESS, FAIL_WITH = 0x7FFF0000, 0x80000000, 0x50000
IO_URING = ["io_uring_setup", "io_uring_enter", "io_uring_register"]

LIBRARY = ctypes.CDLL("libseccomp.so.2")
LIBRARY.seccomp_init.restype = ctypes.c_void_p


def load(default, action, calls):
    context = ctypes.c_void_p(LIBRARY.seccomp_init(ctypes.c_uint32(default)))
    for call in calls:
        # Older releases of the library do not know it. Its number is the same everywhere.
        number = 451 if call == "cachestat" else LIBRARY.seccomp_syscall_resolve_name(call.encode())
        assert number != -1, call
        assert LIBRARY.seccomp_rule_add(context, ctypes.c_uint32(action), number, 0) == 0
    assert LIBRARY.seccomp_load(context) == 0


def refusing(calls, code):
    """As a container's default profile does."""
    return lambda: load(ALLOW, FAIL_WITH | code, calls)


def allowing_only(calls):
    return lambda: load(KILL_PROCESS, ALLOW, calls)
