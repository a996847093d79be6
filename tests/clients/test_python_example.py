"""The producer and the worker in examples/python."""

import sys

from support_examples import check_example, check_reconnects_on_silence

PRODUCER = [sys.executable, "examples/python/producer.py"]
WORKER = [sys.executable, "examples/python/worker.py"]


def test_example_works(server):
    check_example(server, PRODUCER, WORKER)


def test_example_works_with_password_and_tls(secure_server):
    check_example(secure_server, PRODUCER, WORKER)


def test_worker_reconnects_when_heartbeats_stop(server):
    check_reconnects_on_silence(server, [WORKER])
