"""Gives each test a real server of its own."""

import signal

import pytest

from support import forget_own_settings, reserved_port
from support_server import SecureServer, Server, make_certificates

pytest.register_assert_rewrite("support_examples", "support_jobs")
forget_own_settings()
# A shell's background job ignores SIGINT. Its children would too, and a JVM never undoes that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def server(tmp_path):
    with reserved_port() as port, Server(tmp_path / "data", port) as server:
        yield server


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    return make_certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture
def secure_server(tmp_path, certificates):
    with (
        reserved_port() as port,
        SecureServer(tmp_path / "secure-data", port, certificates) as server,
    ):
        yield server
