"""A jobwire process with a port and a data directory of its own."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import psycopg

from support import LOOPBACK, ROOT, wait_until_listening

BINARY = Path(os.environ.get("JOBWIRE_BIN", ROOT / "target/debug/jobwire")).resolve()


@dataclass
class Certificates:
    ca_file: str
    cert_file: str
    key_file: str


def make_certificates(directory: Path) -> Certificates:
    """A new authority, and a certificate from it for localhost and 127.0.0.1."""

    def issue(name: str, subject: str, *options: str) -> None:
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
        files = ["-keyout", f"{name}.key", "-out", f"{name}.crt"]
        request = ["req", "-x509", "-days", "2", "-subj", f"/CN={subject}", *key, *files]
        subprocess.run(["openssl", *request, *options], cwd=directory, check=True)

    issue("ca", "jobwire test authority", "-addext", "keyUsage=critical,keyCertSign")
    issue(
        "server",
        "localhost",
        *["-CA", "ca.crt", "-CAkey", "ca.key"],
        *["-addext", "basicConstraints=critical,CA:FALSE"],
        *["-addext", f"subjectAltName=DNS:localhost,IP:{LOOPBACK}"],
    )
    return Certificates(*(str(directory / name) for name in ("ca.crt", "server.crt", "server.key")))


class Server:
    host = LOOPBACK

    def __init__(self, data_dir: Path, port: int, *flags: str) -> None:
        self.port = port
        self.url = f"postgres://jobwire@{self.host}:{port}/jobwire"
        self._flags = ["--data-dir", str(data_dir), "--listen", f"{LOOPBACK}:{port}", *flags]
        self._environment: dict[str, str] = {}

    def __enter__(self) -> "Server":
        self._start()
        return self

    def __exit__(self, *_: object) -> None:
        self._kill()

    @property
    def pid(self) -> int:
        return self._process.pid

    def sql(self, text: str, params: object = None) -> list[tuple]:
        """Runs and commits `text` on a connection of its own."""
        with psycopg.connect(self.url, autocommit=True) as connection:
            cursor = connection.execute(text, params)
            return [] if cursor.description is None else cursor.fetchall()

    def restart(self) -> None:
        """Crashes the server, and starts it again on the same port and data."""
        self._kill()
        self._start()

    @contextmanager
    def down(self) -> Iterator[None]:
        self._kill()
        yield
        self._start()

    def _start(self) -> None:
        self._process = subprocess.Popen([BINARY, "serve", *self._flags], env=self._environment)
        try:
            wait_until_listening(self._process, self.port)
        except BaseException:
            self._kill()
            raise

    def _kill(self) -> None:
        self._process.kill()
        self._process.wait()


class SecureServer(Server):
    """Admits only the user `jobwire`, by password and over TLS."""

    host = "localhost"
    password = "correct-horse-battery"

    def __init__(self, data_dir: Path, port: int, certificates: Certificates) -> None:
        super().__init__(data_dir, port)
        self.ca_file = certificates.ca_file
        self.url = (
            f"postgres://jobwire:{self.password}@{self.host}:{port}/jobwire"
            f"?sslmode=verify-full&sslrootcert={quote(self.ca_file)}"
        )
        self._flags += ["--tls-cert", certificates.cert_file, "--tls-key", certificates.key_file]
        self._flags += ["--tls-required"]
        self._environment = {"JOBWIRE_PASSWORD": self.password}
