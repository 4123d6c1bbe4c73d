"""The system calls that Python's library lacks, and a way to run the system's tools."""

import ctypes
import fcntl
import os
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

NEW_MOUNTS, NEW_PIDS, NEW_NETWORK = 0x0002_0000, 0x2000_0000, 0x4000_0000
_PR_SET_PDEATHSIG = 1
_PTRACE_DETACH, _PTRACE_SEIZE, _PTRACE_INTERRUPT = 17, 0x4206, 0x4207
_WAIT_FOR_THREADS = 0x4000_0000
_FITHAW = 0xC004_5878

_libc = ctypes.CDLL(None, use_errno=True)


def _call(name: str, *arguments: int) -> None:
    if getattr(_libc, name)(*map(ctypes.c_long, arguments)) == -1:
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")


def run(*command: object, stdin: str = "") -> None:
    words = list(map(str, command))
    done = subprocess.run(words, input=stdin, text=True, capture_output=True, timeout=120)
    if done.returncode:
        raise OSError(f"`{' '.join(words)}` failed: {done.stderr.strip()}")


def unshare(namespaces: int) -> None:
    _call("unshare", namespaces)


def terminate_with_parent() -> None:
    _call("prctl", _PR_SET_PDEATHSIG, signal.SIGTERM)


def thaw(mount: Path) -> None:
    """Does nothing to a file system that is not frozen. It works even where no process can start."""
    directory = os.open(mount, os.O_RDONLY)
    with suppress(OSError):
        fcntl.ioctl(directory, _FITHAW)
    os.close(directory)


def threads(pid: int) -> dict[int, str]:
    """The names of a process's threads, by id."""
    names = {}
    for task in Path(f"/proc/{pid}/task").iterdir():
        with suppress(FileNotFoundError, ProcessLookupError):
            names[int(task.name)] = (task / "comm").read_text().strip()
    return names


@contextmanager
def thread_stopped(thread: int) -> Iterator[None]:
    """A signal would stop the whole process. A debugger can stop one thread."""
    _call("ptrace", _PTRACE_SEIZE, thread, 0, 0)
    _call("ptrace", _PTRACE_INTERRUPT, thread, 0, 0)
    try:
        yield
    finally:
        _, status = os.waitpid(thread, _WAIT_FOR_THREADS)
        if os.WIFSTOPPED(status):
            _call("ptrace", _PTRACE_DETACH, thread, 0, 0)
