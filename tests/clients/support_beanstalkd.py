"""Servers that speak beanstalkd's protocol, and a client that shows their replies as they are."""

import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from support import DEADLINE_SECONDS, LOOPBACK, reserved_port, wait_until
from support_server import Server


def wait_until_bound(port: int) -> None:
    """It makes no connection, which the statistics would count."""
    listener = f":{port:04X} 00000000:0000 0A"
    wait_until(lambda: listener in Path("/proc/net/tcp").read_text(), f"port {port} listens")


class TubeServer(Server):
    """jobwire, with its second port."""

    def __init__(self, data_dir: Path, port: int, tube_port: int, *flags: str) -> None:
        super().__init__(data_dir, port, "--beanstalkd-listen", f"{LOOPBACK}:{tube_port}", *flags)
        self.tube_port = tube_port

    def _start(self) -> None:
        super()._start()
        wait_until_bound(self.tube_port)


@contextmanager
def jobwire(data_dir: Path, *flags: str) -> Iterator[TubeServer]:
    with (
        reserved_port() as port,
        reserved_port() as tube_port,
        TubeServer(data_dir, port, tube_port, *flags) as server,
    ):
        yield server


@contextmanager
def beanstalkd() -> Iterator[int]:
    """The real one, which no client has connected to. Gives its port."""
    with reserved_port() as port:
        process = subprocess.Popen(["beanstalkd", "-l", LOOPBACK, "-p", str(port)])
        try:
            wait_until_bound(port)
            yield port
        finally:
            process.kill()
            process.wait()


class Connection:
    def __init__(self, port: int) -> None:
        self.socket = socket.create_connection((LOOPBACK, port), DEADLINE_SECONDS)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.input = self.socket.makefile("rb")

    def send(self, data: bytes) -> None:
        self.socket.sendall(data)

    def reply(self) -> bytes:
        """With its body, if it has one. Empty once the server has closed."""
        line = self.input.readline()
        if line.startswith((b"RESERVED ", b"FOUND ", b"OK ")):
            return line + self.input.read(int(line.split()[-1]) + 2)
        return line

    def ask(self, command: str) -> str:
        """The reply as text, without its last CRLF."""
        self.send(command.encode() + b"\r\n")
        return self.reply().decode().removesuffix("\r\n")

    def put(self, body: str, priority: int = 0, delay: int = 0, ttr: int = 1000) -> int:
        reply = self.ask(f"put {priority} {delay} {ttr} {len(body.encode())}\r\n{body}")
        return int(reply.removeprefix("INSERTED "))

    def stats(self, command: str = "stats") -> dict[str, str]:
        return dict(line.split(": ", 1) for line in self.ask(command).splitlines()[2:])

    def half_close(self) -> None:
        self.socket.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        self.input.close()
        self.socket.close()
