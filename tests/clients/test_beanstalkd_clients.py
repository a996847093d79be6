"""Real beanstalkd clients, unchanged and on their default settings."""

import socket
import ssl
import subprocess

import greenstalk
import pytest

from support import LOOPBACK, ROOT
from support_beanstalkd import jobwire


@pytest.fixture
def server(tmp_path):
    with jobwire(tmp_path) as server:
        yield server


def run(server, script: str) -> None:
    command = [script.split("/")[0], f"tests/clients/{script}", str(server.tube_port)]
    subprocess.run(command, cwd=ROOT, timeout=150, check=True)


def test_greenstalk(server):
    address = (LOOPBACK, server.tube_port)
    with greenstalk.Client(address, use="mail", watch="mail") as client:
        job_id = client.put('{"to": "zoë@example.com"}')
        job = client.reserve()
        assert (job.id, job.body) == (job_id, '{"to": "zoë@example.com"}')
        client.touch(job)
        client.release(job, delay=1000)
        assert client.peek_delayed().id == job_id
        assert client.kick(5) == 1
        client.bury(client.reserve(timeout=0), priority=7)
        client.kick_job(client.peek_buried())
        stats = client.stats_job(job_id)
        assert [stats[key] for key in ["pri", "reserves", "releases", "kicks"]] == [7, 2, 1, 2]
        assert (client.tubes(), client.watching()) == (["default", "mail"], ["mail"])
        assert client.stats()["current-jobs-ready"] == client.stats_tube("mail")["total-jobs"] == 1
        client.delete(client.reserve_job(job_id))
        with pytest.raises(greenstalk.TimedOutError):
            client.reserve(timeout=0)
        with pytest.raises(greenstalk.JobTooBigError):
            client.put("x" * 65536)
    assert server.sql("SELECT payload ->> 'to', status FROM jobs") == [
        ("zoë@example.com", "completed")
    ]


def test_greenstalk_over_tls(tmp_path, certificates):
    flags = ["--tls-cert", certificates.cert_file, "--tls-key", certificates.key_file]
    with jobwire(tmp_path, "--beanstalkd-tls", *flags) as server:
        context = ssl.create_default_context(cafile=certificates.ca_file)
        plain = socket.create_connection((LOOPBACK, server.tube_port))
        secure = context.wrap_socket(plain, server_hostname="localhost")
        with greenstalk.Client(secure, encoding=None) as client:
            client.put(bytes(range(256)) * 255)
            assert client.reserve().body == bytes(range(256)) * 255


def test_mutual_tls_admits_only_clients_with_a_certificate(tmp_path, certificates):
    flags = ["--tls-cert", certificates.cert_file, "--tls-key", certificates.key_file]
    flags += ["--tls-client-ca", certificates.ca_file, "--beanstalkd-tls"]
    with jobwire(tmp_path, *flags) as server:
        context = ssl.create_default_context(cafile=certificates.ca_file)

        def used_tube() -> str:
            plain = socket.create_connection((LOOPBACK, server.tube_port))
            with context.wrap_socket(plain, server_hostname="localhost") as secure:
                return greenstalk.Client(secure).using()

        with pytest.raises((ssl.SSLError, ConnectionError)):
            used_tube()
        context.load_cert_chain(certificates.cert_file, certificates.key_file)
        assert used_tube() == "default"


@pytest.mark.parametrize("script", ["ruby/beaneater_test.rb", "php/pheanstalk_test.php"])
def test_script(server, script):
    run(server, script)
    assert server.sql("SELECT queue, payload, status FROM jobs") == [("mail", "hello", "completed")]


def test_laravel_gives_up_on_a_job_after_its_tries(server):
    run(server, "php/laravel_test.php")
    assert server.sql("SELECT type, deliveries, attempts, status FROM jobs ORDER BY id") == [
        ("FailingJob", 3, 0, "completed"),
        ("PassingJob", 1, 0, "completed"),
    ]
