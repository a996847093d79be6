"""`manage.py jobwire_worker`: its flags, its signals and its log."""

import logging
import os
import signal
import sys
from typing import Any

import psycopg
from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.tasks import DEFAULT_TASK_BACKEND_ALIAS, task_backends

from jobwire_django.backend import JobwireBackend
from jobwire_django.worker import Worker

logger = logging.getLogger("jobwire_django")


class Command(BaseCommand):
    help = "Runs tasks from jobwire. SIGTERM or Ctrl-C drains it, and a second one stops it."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--backend", default=DEFAULT_TASK_BACKEND_ALIAS, help="The alias in TASKS."
        )
        parser.add_argument(
            "--queue",
            action="append",
            help="A queue to work on. Repeat it for more. The default is the backend's QUEUES.",
        )
        parser.add_argument(
            "--concurrency",
            type=int,
            default=4,
            help="How many tasks run at once, each on a thread. The default is 4.",
        )

    def handle(self, *args: Any, **options: Any) -> None:
        alias = options["backend"]
        backend = task_backends[alias] if alias in task_backends.settings else None
        if not isinstance(backend, JobwireBackend):
            raise CommandError(f"TASKS[{alias!r}] is not a jobwire_django.JobwireBackend.")
        # Never all queues: some may hold other programs' jobs, which this worker would fail.
        if not (queues := options["queue"] or sorted(backend.queues)):
            raise CommandError("QUEUES is empty, so name the queues with --queue.")
        if options["concurrency"] < 1:
            raise CommandError("--concurrency must be at least 1.")

        _log_to_stderr(options["verbosity"])
        backend.import_tasks()
        worker = Worker(backend, queues, options["concurrency"])
        _stop_on_signals(worker)
        try:
            has_drained = worker.run()
        except psycopg.Error as error:
            raise CommandError(f"The worker cannot go on: {error}") from error
        if not has_drained:
            logger.warning("abandoned the running tasks, which will run again")
            sys.stdout.flush()
            # An ordinary exit would wait for their threads.
            os._exit(1)


def _stop_on_signals(worker: Worker) -> None:
    previous = {
        number: signal.signal(number, lambda *_: worker.request_stop())
        for number in (signal.SIGINT, signal.SIGTERM)
    }

    def restore() -> None:
        for number, handler in previous.items():
            signal.signal(number, handler)

    # A process that a task forks must stay one that SIGTERM ends.
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=restore)


def _log_to_stderr(verbosity: int) -> None:
    """Django's default logging shows nothing in production. A project's own LOGGING wins."""
    if not logger.hasHandlers():
        handler = logging.StreamHandler()
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
        logger.addHandler(handler)
        logger.setLevel(logging.INFO if verbosity else logging.WARNING)
