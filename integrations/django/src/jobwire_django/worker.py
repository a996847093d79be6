"""The worker's main thread: it takes jobs, and hands each to a thread of its own.

Jobs are taken with HOLD, so jobwire frees them as soon as this process dies. They are asked for,
and not pushed, because only the worker knows how much room it has: a job that times out or is
cancelled no longer counts for the server, but its thread cannot be stopped.
"""

import logging
import os
import socket
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing

import psycopg

from .backend import JobwireBackend
from .connections import Connection, connect, is_transient, pause_before_retry
from .results import COLUMNS, FAILURES
from .rows import Row
from .runner import Runner

logger = logging.getLogger("jobwire_django")

# A job ends a wait at once. This only bounds how long a request to stop goes unnoticed.
WAIT_SECONDS = 1

_TAKE = f"""SELECT receipt, {COLUMNS} FROM jobs WHERE queue = ANY(%s::text[])
    LIMIT %s FOR TAKE WAIT {WAIT_SECONDS} HOLD"""


class Worker:
    def __init__(self, backend: JobwireBackend, queues: Sequence[str], concurrency: int) -> None:
        self._backend = backend
        self._queues = list(queues)
        self._concurrency = concurrency
        self._threads = ThreadPoolExecutor(concurrency, thread_name_prefix="task")
        self._running: set[Future[None]] = set()
        self._stop_requests = 0
        self._is_connected = True

    def request_stop(self) -> None:
        """The first call drains, and the second abandons. It is safe in a signal handler."""
        self._stop_requests += 1

    def run(self) -> bool:
        """Returns False if it abandoned tasks, whose threads only the process's end can stop."""
        name = f"django {socket.gethostname()}:{os.getpid()}"
        while not self._is_done():
            try:
                with closing(connect(self._backend.url, fallback_application_name=name)) as holder:
                    self._serve(holder)
            except psycopg.Error as error:
                if not is_transient(error):
                    raise
                # jobwire delivers the held jobs again. Those that have started here run on.
                if self._is_connected:
                    logger.warning("reconnecting after: %s", error)
                self._is_connected = False
                pause_before_retry()
        return not self._running

    def _serve(self, holder: Connection) -> None:
        self._is_connected = True
        logger.info("working on %s, %d at a time", ", ".join(self._queues), self._concurrency)
        while not self._stop_requests:
            self._forget_finished()
            if room := self._concurrency - len(self._running):
                self._take(holder, room)
            else:
                self._wait_for_a_task(holder)
        logger.info("stopping once the running tasks have ended; signal again to abandon them")
        while not self._is_done():
            self._wait_for_a_task(holder)
        # Whatever is left goes back without counting as lost.
        holder.execute("SELECT release_all()")

    def _take(self, holder: Connection, room: int) -> None:
        jobs = holder.execute(_TAKE, [self._queues, room]).fetchall()
        _add_failures(holder, jobs)
        for job in jobs:
            if self._stop_requests:
                holder.execute("SELECT release(%s)", [job["receipt"]])
            else:
                self._running.add(self._threads.submit(Runner(self._backend, job, holder).run))

    def _wait_for_a_task(self, holder: Connection) -> None:
        if not wait(self._running, WAIT_SECONDS, FIRST_COMPLETED).done:
            # Only a statement shows that the connection has broken.
            holder.execute("SELECT 1")

    def _forget_finished(self) -> None:
        for finished in [each for each in self._running if each.done()]:
            self._running.remove(finished)
            # A runner raises only if it could not settle its job. Ending the worker frees that.
            finished.result()

    def _is_done(self) -> bool:
        self._forget_finished()
        return self._stop_requests > 1 or (self._stop_requests == 1 and not self._running)


def _add_failures(holder: Connection, jobs: list[Row]) -> None:
    """A task's context shows its earlier attempts, and a take cannot have a subquery."""
    failures = {}
    if ids := [job["id"] for job in jobs if job["attempts"] or job["last_error"] is not None]:
        rows = holder.execute(f"SELECT id, {FAILURES} FROM jobs WHERE id = ANY(%s)", [ids])
        failures = {row["id"]: row["failures"] for row in rows}
    for job in jobs:
        job["failures"] = failures.get(job["id"])
