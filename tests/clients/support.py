"""Waiting, ports and child processes, for every client test."""

import os
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

ROOT = Path(__file__).resolve().parents[2]
LOOPBACK = "127.0.0.1"
# Only a failing test waits this long, so it is generous to a busy machine.
DEADLINE_SECONDS = 60

T = TypeVar("T")


def wait_until(condition: Callable[[], T], what: str) -> T:
    """Polls until `condition` gives a true value, and returns that value."""
    deadline = time.monotonic() + DEADLINE_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.02)
    return value


@contextmanager
def reserved_port() -> Iterator[int]:
    """A port that the kernel gives to nobody else, even while its server is down.

    A server that sets SO_REUSEADDR can still bind it, as this socket never listens.
    """
    with socket.socket() as reservation:
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reservation.bind((LOOPBACK, 0))
        yield reservation.getsockname()[1]


def wait_until_listening(process: subprocess.Popen, port: int) -> None:
    def accepts() -> bool:
        assert process.poll() is None, f"{process.args} exited with {process.returncode}"
        with socket.socket() as probe:
            return probe.connect_ex((LOOPBACK, port)) == 0

    wait_until(accepts, f"{process.args} listens")


def forget_own_settings() -> None:
    """Keeps the developer's own servers and settings away from drivers and child processes."""
    for name in [name for name in os.environ if name.startswith(("PG", "JOBWIRE_"))]:
        if name != "JOBWIRE_BIN":
            del os.environ[name]
