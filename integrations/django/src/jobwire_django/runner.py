"""Runs one delivery of a job, on a thread of the worker, and tells jobwire how it ended."""

from __future__ import annotations

import logging
from traceback import format_exception
from typing import Any

import psycopg
from django.db import close_old_connections, reset_queries
from django.tasks import TaskContext, TaskResult, TaskResultStatus
from django.tasks.signals import task_finished, task_started
from django.utils import timezone
from django.utils.json import normalize_json

from .backend import JobwireBackend
from .connections import Connection, is_transient, pause_before_retry
from .results import assign, class_path, task_error, task_result
from .rows import Row, to_json

logger = logging.getLogger("jobwire_django")

# jobwire keeps 64 KiB of an error, which is this many characters at 4 bytes each.
MAX_ERROR_CHARACTERS = 16_000


class Runner:
    def __init__(self, backend: JobwireBackend, job: Row, holder: Connection) -> None:
        """`holder` is the connection that took the job. The delivery ends if it closes."""
        self._backend = backend
        self._job = job
        self._holder = holder
        self._name = f"job {job['id']} ({job['type']})"

    def run(self) -> None:
        # As around a request: this honours CONN_MAX_AGE, and drops connections that broke.
        close_old_connections()
        try:
            self._attempt()
        finally:
            reset_queries()
            close_old_connections()

    def _attempt(self) -> None:
        try:
            result = task_result(self._job, self._backend.alias)
        except Exception as error:
            # It is retried like any failure: halfway through a deploy, a newer worker may know it.
            self._fail(error, None)
            return
        task_started.send_robust(type(self._backend), task_result=result)
        try:
            self._complete(result, normalize_json(_call(result)))
        except BaseException as error:  # A task that calls `sys.exit()` must not end the worker.
            self._fail(error, result)

    def _complete(self, result: TaskResult[..., Any], value: object) -> None:
        # jobwire forgets who ran a job that succeeds, and Django wants to know.
        saved = to_json({"value": value, "worker": self._job["worker"]})
        if self._settle("ack(%s, %s)", saved):
            logger.info("%s succeeded", self._name)
            assign(result, _return_value=value)
            self._announce_end(result, TaskResultStatus.SUCCESSFUL)

    def _fail(self, error: BaseException, result: TaskResult[..., Any] | None) -> None:
        attempt, max_attempts = self._job["attempts"] + 1, self._job["max_attempts"]
        logger.warning(
            "%s failed, on attempt %d of %d", self._name, attempt, max_attempts, exc_info=error
        )
        summary, backtrace = _describe(error)
        is_recorded = self._settle("fail(%s, %s, %s)", summary, backtrace)
        if is_recorded and result is not None and attempt >= max_attempts:
            result.errors.append(task_error(summary, backtrace))
            self._announce_end(result, TaskResultStatus.FAILED)

    def _announce_end(self, result: TaskResult[..., Any], status: TaskResultStatus) -> None:
        assign(result, status=status, finished_at=timezone.now())
        task_finished.send_robust(type(self._backend), task_result=result)

    def _settle(self, call: str, *arguments: str) -> bool:
        """Returns whether jobwire accepted the outcome.

        While the holder is open, nobody else gets the job, so giving up would strand it.
        """
        params = [self._job["receipt"], *arguments]
        while True:
            try:
                [row] = self._backend.pool.execute(f"SELECT {call} AS is_accepted", params)
            except psycopg.Error as error:
                if not is_transient(error):
                    raise
                logger.warning("could not report %s: %s", self._name, error)
                if self._holder.closed:
                    return False
                pause_before_retry()
            else:
                if not row["is_accepted"]:
                    logger.warning("%s was taken away while it ran, and may run again", self._name)
                return bool(row["is_accepted"])


def _call(result: TaskResult[..., Any]) -> object:
    context = [TaskContext(task_result=result)] if result.task.takes_context else []
    return result.task.call(*context, *result.args, **result.kwargs)


def _describe(error: BaseException) -> tuple[str, str]:
    """The `error` and `backtrace` of a failure. A long traceback keeps its end, which says most."""
    try:
        message = str(error)
    except Exception:
        message = "<str() failed>"
    summary = _sendable(f"{class_path(type(error))}: {message}")
    backtrace = _sendable("".join(format_exception(error)))
    return summary[:MAX_ERROR_CHARACTERS], backtrace[-MAX_ERROR_CHARACTERS:]


def _sendable(text: str) -> str:
    """SQL text has room for neither NUL nor half a surrogate pair."""
    return text.replace("\0", "\\x00").encode(errors="backslashreplace").decode()
