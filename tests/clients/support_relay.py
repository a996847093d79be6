"""A TCP relay whose connections can fall silent, as they do when a server's host dies."""

import socket
import threading
from contextlib import suppress

from support import LOOPBACK


class Relay:
    def __init__(self, target_port: int) -> None:
        self._target = (LOOPBACK, target_port)
        self._listener = socket.create_server((LOOPBACK, 0))
        self.port = self._listener.getsockname()[1]
        self._sockets: list[socket.socket] = []
        self._silenced: set[socket.socket] = set()
        self._acceptor = threading.Thread(target=self._accept, daemon=True)

    def __enter__(self) -> "Relay":
        self._acceptor.start()
        return self

    def __exit__(self, *_: object) -> None:
        _shut_down(self._listener)
        self._acceptor.join()
        for each in [self._listener, *self._sockets]:
            _shut_down(each)
            each.close()

    def silence(self) -> None:
        """The open connections pass nothing more, not even their end. New ones work."""
        self._silenced.update(list(self._sockets))

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                server = socket.create_connection(self._target)
                self._sockets += [client, server]
                for ends in (client, server), (server, client):
                    threading.Thread(target=self._forward, args=ends, daemon=True).start()

    def _forward(self, source: socket.socket, sink: socket.socket) -> None:
        with suppress(OSError):
            while data := source.recv(65536):
                if source not in self._silenced:
                    sink.sendall(data)
        if source not in self._silenced:
            _shut_down(sink)


def _shut_down(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
