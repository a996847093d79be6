"""Connections to jobwire that time out, and that are safe with threads and forks."""

import atexit
import os
import random
import time
from collections import deque
from contextlib import suppress
from typing import Any
from weakref import WeakSet

import psycopg
from psycopg.abc import Params, PQGen
from psycopg.rows import DictRow, dict_row

# A server whose host has died says nothing, and TCP would wait for it for many minutes.
SILENCE_SECONDS = 10
MAX_IDLE_CONNECTIONS = 16


class Connection(psycopg.Connection[DictRow]):
    def wait[T](self, gen: PQGen[T], interval: float = 0.1, timeout: float | None = None) -> T:
        """psycopg waits here for every reply, and by itself would wait for ever."""
        return super().wait(gen, interval, SILENCE_SECONDS if timeout is None else timeout)


_all_connections: WeakSet[Connection] = WeakSet()
# By URL. Django makes a backend for each thread or ASGI request, so they cannot live there.
# A deque's `append` and `pop` are atomic, so there is no lock for a fork to copy while held.
_idle_connections: dict[str, deque[Connection]] = {}


def connect(url: str, **parameters: Any) -> Connection:
    connection = Connection.connect(
        url,
        autocommit=True,
        row_factory=dict_row,
        connect_timeout=SILENCE_SECONDS,
        # Some poolers cannot carry prepared statements.
        prepare_threshold=None,
        **parameters,
    )
    _all_connections.add(connection)
    return connection


def is_transient(error: psycopg.Error) -> bool:
    """Whether the same statement may work later, or on a new connection."""
    if error.sqlstate is None:
        return isinstance(error, psycopg.OperationalError)
    # A broken connection, a conflict, a lack of room, or a server that stops or is cut off.
    return error.sqlstate.startswith(("08", "40", "53", "57P"))


def pause_before_retry() -> None:
    # Random, so that clients do not all return to a restarted server at once.
    time.sleep(random.uniform(0.1, 0.5))


class Pool:
    """Lends the process's connections, to one statement at a time."""

    def __init__(self, url: str, retry_seconds: float) -> None:
        self._url = url
        self._retry_seconds = retry_seconds
        self._idle = _idle_connections.setdefault(url, deque())

    def execute(self, statement: str, params: Params) -> list[DictRow]:
        """Retries through an outage, so the statement must be safe to run twice."""
        deadline = time.monotonic() + self._retry_seconds
        idle = self._pop_idle()
        while True:
            try:
                return self._execute_on(idle or connect(self._url), statement, params)
            except psycopg.Error as error:
                if not is_transient(error):
                    raise
                if idle is not None:
                    # It may have died long ago, with the others. Only a new one tests the server.
                    self.close_idle()
                    idle = None
                elif time.monotonic() < deadline:
                    pause_before_retry()
                else:
                    raise

    def close_idle(self) -> None:
        while connection := self._pop_idle():
            connection.close()

    def _pop_idle(self) -> Connection | None:
        try:
            return self._idle.pop()
        except IndexError:
            return None

    def _execute_on(self, connection: Connection, statement: str, params: Params) -> list[DictRow]:
        try:
            rows = connection.execute(statement, params).fetchall()
        except BaseException:
            connection.close()
            raise
        if len(self._idle) < MAX_IDLE_CONNECTIONS:
            self._idle.append(connection)
        else:
            connection.close()
        return rows


def _close_inherited() -> None:
    """Lets go of the parent's sockets after a fork, without ending the parent's sessions.

    A child that kept them would read its parent's replies, and keep a dead worker's jobs held.
    Closing a connection says goodbye to the server, so each socket is first swapped for nothing.
    """
    with open(os.devnull, "r+b") as nothing:
        for connection in list(_all_connections):
            with suppress(psycopg.OperationalError):  # It is closed already.
                os.dup2(nothing.fileno(), connection.fileno(), inheritable=False)
            connection.close()
    for idle in _idle_connections.values():
        idle.clear()


def _close_idle() -> None:
    for url in list(_idle_connections):
        Pool(url, retry_seconds=0).close_idle()


atexit.register(_close_idle)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_inherited)
