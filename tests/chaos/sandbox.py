"""Namespaces of a run's own: it reaches no network, and its processes, mounts and links end with it."""

import os
import signal
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from chaos import disks, linux


class Unprivileged(Exception):
    """The machine does not let the run set up its hosts."""

    def __init__(self, cause: OSError) -> None:
        super().__init__(
            "this test needs root, with namespaces, loop devices, nftables and ptrace "
            f"(in Docker: --privileged), and cannot have them here: {cause}"
        )


def run_inside(work: Callable[[], int], limit: float) -> int:
    """Returns the exit status of `work`, which is stopped after `limit` seconds."""
    try:
        linux.unshare(linux.NEW_MOUNTS | linux.NEW_NETWORK)
        linux.run("mount", "--make-rprivate", "/")
        # For the names of network namespaces, and for the disks.
        linux.run("mount", "-t", "tmpfs", "chaos", "/run")
        linux.unshare(linux.NEW_PIDS)
    except OSError as error:
        raise Unprivileged(error) from error
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    first = os.fork()
    if first == 0:
        _be_first_process(work)
    status = None
    try:
        status = _wait(first, limit)
    finally:
        if status is None:
            # The kernel kills the rest of the namespace with it, but a write to a frozen disk outlasts that.
            os.kill(first, signal.SIGKILL)
            while _wait(first, 0) is None:
                _thaw_all()
    if status is None:
        print(f"error: the run was stopped after {limit:.0f} s", file=sys.stderr)
    return 1 if status is None else status


def _be_first_process(work: Callable[[], int]) -> NoReturn:
    status = 1
    try:
        linux.terminate_with_parent()
        linux.run("mount", "-t", "proc", "proc", "/proc")
        status = work()
    except KeyboardInterrupt:
        pass
    except Exception:
        traceback.print_exc()
    finally:
        _thaw_all()
        os._exit(status)


def _wait(pid: int, seconds: float) -> int | None:
    deadline = time.monotonic() + seconds
    while True:
        time.sleep(0.2)
        ended, status = os.waitpid(pid, os.WNOHANG)
        if ended:
            return os.waitstatus_to_exitcode(status)
        if time.monotonic() > deadline:
            return None


def _thaw_all() -> None:
    for mount in filter(Path.is_mount, disks.HOME.glob("*")):
        linux.thaw(mount)
