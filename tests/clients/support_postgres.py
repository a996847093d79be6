"""A real PostgreSQL, with a port and a data directory of its own."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psycopg

from support import LOOPBACK, reserved_port, wait_until


def bin_dir() -> Path:
    if named := os.environ.get("POSTGRES_BIN_DIR"):
        return Path(named)
    return max(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda path: int(path.parent.name))


class Postgres:
    def __init__(self, directory: Path, port: int) -> None:
        self.port = port
        self.url = f"postgres://postgres@{LOOPBACK}:{port}/postgres"
        self._data = directory / "data"
        # It refuses to run as root.
        self._user = pwd.getpwnam("nobody").pw_uid if os.geteuid() == 0 else None
        if self._user is not None:
            os.chown(directory, self._user, -1)
        flags = ["--username=postgres", "--encoding=UTF8", "--locale=C", "--no-sync"]
        initdb = [bin_dir() / "initdb", *flags, self._data]
        subprocess.run(initdb, user=self._user, cwd="/", check=True, stdout=subprocess.DEVNULL)

    def sql(self, text: str, params: object = None) -> list[tuple]:
        """Runs and commits `text` on a connection of its own."""
        with psycopg.connect(self.url, autocommit=True) as connection:
            cursor = connection.execute(text, params)
            return [] if cursor.description is None else cursor.fetchall()

    def start(self) -> None:
        flags = [
            "-D",
            self._data,
            "-h",
            LOOPBACK,
            "-p",
            str(self.port),
            "-k",
            "",
            "-c",
            "TimeZone=UTC",
        ]
        self._process = subprocess.Popen([bin_dir() / "postgres", *flags], user=self._user, cwd="/")

        def answers() -> bool:
            assert self._process.poll() is None, "PostgreSQL has exited"
            try:
                return bool(self.sql("SELECT 1"))
            except psycopg.OperationalError:
                return False

        wait_until(answers, "PostgreSQL answers")

    def crash(self) -> None:
        """An immediate shutdown, after which a start has to recover."""
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()


@contextmanager
def running_postgres() -> Iterator[Postgres]:
    directory = Path(tempfile.mkdtemp())
    try:
        with reserved_port() as port:
            postgres = Postgres(directory, port)
            postgres.start()
            try:
                yield postgres
            finally:
                postgres.crash()
    finally:
        shutil.rmtree(directory)
