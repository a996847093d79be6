"""A PgBouncer in front of a server."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from support import LOOPBACK, reserved_port, wait_until_listening
from support_server import SecureServer, Server


@contextmanager
def pgbouncer(server: Server, mode: str, pool_size: int = 1) -> Iterator[str]:
    """Gives the pooler's URL. With a pool of one, every client gets the same server connection."""
    program = shutil.which("pgbouncer", path=os.environ["PATH"] + ":/usr/sbin")
    assert program, "PgBouncer is missing: run tests/clients/install"
    with reserved_port() as port, tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        settings = {
            "listen_addr": LOOPBACK,
            "listen_port": port,
            "unix_socket_dir": "",
            "auth_type": "any",
            "pool_mode": mode,
            "default_pool_size": pool_size,
        }
        target = f"host={server.host} port={server.port} user=jobwire"
        if isinstance(server, SecureServer):
            target += f" password={server.password}"
            settings["server_tls_sslmode"] = "verify-full"
            settings["server_tls_ca_file"] = shutil.copy(server.ca_file, directory)
        lines = ["[databases]", f"jobwire = {target}", "[pgbouncer]"]
        lines += [f"{key} = {value}" for key, value in settings.items()]
        (directory / "pgbouncer.ini").write_text("\n".join(lines) + "\n")

        # PgBouncer does not run as root.
        user = "nobody" if os.geteuid() == 0 else None
        if user:
            for path in directory, *directory.iterdir():
                shutil.chown(path, user)
        process = subprocess.Popen([program, "pgbouncer.ini"], cwd=directory, user=user)
        try:
            wait_until_listening(process, port)
            yield f"postgres://jobwire@{LOOPBACK}:{port}/jobwire"
        finally:
            process.kill()
            process.wait()
