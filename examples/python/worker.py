"""A streaming worker: python worker.py. Needs asyncpg. SIGTERM or Ctrl-C stops it cleanly."""

from __future__ import annotations

import asyncio
import json
import logging
import os
import random
import signal
import traceback
from collections import deque
from typing import Any

import asyncpg

URL = os.environ.get("JOBWIRE_URL", "postgres://jobwire@127.0.0.1:7432/jobwire")
CONCURRENCY = 8
# More than can run, so that no runner waits for a batch of acks to reach the disk.
PREFETCH = 4 * CONCURRENCY
# The server sends a heartbeat after 3 s without other traffic.
SILENCE_SECONDS = 10


async def send_email(payload: dict[str, Any]) -> None:
    if "to" not in payload:
        raise ValueError("the job has no address")
    await asyncio.sleep(0.005)
    print(f"sent to {payload['to']}", flush=True)


class Worker:
    """Jobs run as tasks. One loop owns the connection, which takes one query at a time."""

    def __init__(self) -> None:
        self.waiting: deque[dict[str, Any]] = deque()
        self.running = 0
        self.acks: list[str] = []
        self.failures: list[tuple[str, str, str]] = []
        self.stopping = False
        self.tasks = asyncio.TaskGroup()
        self.wake = asyncio.Event()

    async def run(self) -> None:
        async with self.tasks:
            while not self.stopping:
                try:
                    await self.serve()
                except (OSError, asyncpg.PostgresError, asyncpg.InterfaceError) as error:
                    logging.warning("reconnecting after %r", error)
                    # The server delivers these again. Jobs that have started go on, and their
                    # acks go out on the next connection.
                    self.waiting.clear()
                    await asyncio.sleep(random.uniform(0.5, 1.5))

    def stop(self) -> None:
        self.stopping = True
        self.wake.set()

    async def serve(self) -> None:
        connection = await asyncpg.connect(
            URL, timeout=SILENCE_SECONDS, command_timeout=SILENCE_SECONDS
        )
        try:
            connection.add_termination_listener(lambda _: self.wake.set())
            await connection.execute(f"SET jobwire.prefetch = {PREFETCH}")
            await connection.add_listener("heartbeat", lambda *_: self.wake.set())
            await connection.add_listener("jobs:emails", self.receive)
            while not self.stopping:
                await self.settle(connection)
            await connection.execute('UNLISTEN "jobs:emails"')
            while self.running or self.acks or self.failures:
                await self.settle(connection)
            # Hands back the jobs that never started, so that they do not count as lost.
            await connection.execute("SELECT release_all()")
        finally:
            connection.terminate()

    def receive(self, _connection: object, _pid: int, _channel: str, job: object) -> None:
        self.waiting.append(json.loads(str(job)))
        self.start_jobs()
        self.wake.set()

    def start_jobs(self) -> None:
        while self.waiting and self.running < CONCURRENCY and not self.stopping:
            self.running += 1
            self.tasks.create_task(self.run_job(self.waiting.popleft()))

    async def run_job(self, job: dict[str, Any]) -> None:
        try:
            await send_email(job["payload"])
            self.acks.append(job["receipt"])
        except Exception as error:
            self.failures.append((job["receipt"], repr(error), traceback.format_exc()))
        self.running -= 1
        self.start_jobs()
        self.wake.set()

    async def settle(self, connection: asyncpg.Connection) -> None:
        """Waits for news, then reports all that finished since the last round trip."""
        await asyncio.wait_for(self.wake.wait(), SILENCE_SECONDS)
        self.wake.clear()
        if connection.is_closed():
            raise ConnectionError("the server closed the connection")
        if batch := self.acks.copy():
            await connection.execute("SELECT ack_all($1)", batch)
            del self.acks[: len(batch)]
        while self.failures:
            await connection.execute("SELECT fail($1, $2, $3)", *self.failures.pop())


async def main() -> None:
    worker = Worker()
    for stop_signal in signal.SIGINT, signal.SIGTERM:
        asyncio.get_running_loop().add_signal_handler(stop_signal, worker.stop)
    await worker.run()


if __name__ == "__main__":
    asyncio.run(main())
