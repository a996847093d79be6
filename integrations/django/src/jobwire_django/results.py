"""Turns a job's row into Django's `TaskResult`."""

from __future__ import annotations

import re
from dataclasses import replace
from datetime import datetime
from typing import Any

from django.conf import settings
from django.tasks import Task, TaskResult, TaskResultStatus
from django.tasks.base import TaskError
from django.utils import timezone

from . import result_ids
from .discovery import find_task
from .exceptions import JobFailed
from .rows import Row

# What `task_result` reads of `jobs`.
COLUMNS = """id, queue, type, payload, meta, priority, status, attempts, max_attempts, worker,
    result, last_error, run_at, created_at, taken_at, finished_at"""

# A job's failures, oldest first, as one JSON value.
FAILURES = """(
    SELECT json_agg(json_build_array(error, backtrace, job_errors.worker) ORDER BY failed_at)
    FROM job_errors WHERE job_id = jobs.id
) AS failures"""

# A job of any other status is waiting, which Django calls ready.
_STATUSES = {
    "in_flight": TaskResultStatus.RUNNING,
    "completed": TaskResultStatus.SUCCESSFUL,
    "dead": TaskResultStatus.FAILED,
    "cancelled": TaskResultStatus.FAILED,
}
# The worker reports a failure as `builtins.ValueError: the message`.
_CLASS_PATH = re.compile(r"(\w+(?:\.[\w<>]+)+): ")


def task_result(job: Row, backend: str) -> TaskResult[..., Any]:
    """`job` has `COLUMNS` and `FAILURES`. Raises if it is not a call of a known task."""
    args, kwargs = _arguments(job["payload"])
    failures = job["failures"] or []
    meta = job["meta"] if isinstance(job["meta"], dict) else {}
    result: TaskResult[..., Any] = TaskResult(
        task=_task(job, backend),
        id=meta.get(result_ids.META_KEY, str(job["id"])),
        status=_STATUSES.get(job["status"], TaskResultStatus.READY),
        enqueued_at=_django_time(job["created_at"]),
        # jobwire keeps the start of the latest delivery only.
        started_at=_django_time(job["taken_at"]),
        last_attempted_at=_django_time(job["taken_at"]),
        finished_at=_django_time(job["finished_at"]),
        args=args,
        kwargs=kwargs,
        backend=backend,
        errors=[task_error(error, backtrace) for error, backtrace, _ in failures],
        # Django counts the attempts by this list.
        worker_ids=[worker or "" for _, _, worker in failures],
    )
    if job["status"] == "in_flight":
        result.worker_ids.append(job["worker"])
    elif job["status"] == "completed":
        saved = job["result"] if isinstance(job["result"], dict) else {}
        result.worker_ids.append(saved.get("worker", ""))
        assign(result, _return_value=saved.get("value"))
    elif result.is_finished and (job["status"] == "cancelled" or not failures):
        # It expired, or an operator ended it, and neither leaves a row in `job_errors`.
        result.errors.append(task_error(job["last_error"] or job["status"], None))
    return result


def task_error(error: str | None, backtrace: str | None) -> TaskError:
    if backtrace and (raised := _CLASS_PATH.match(error or "")):
        return TaskError(exception_class_path=raised[1], traceback=backtrace)
    return TaskError(exception_class_path=class_path(JobFailed), traceback=backtrace or error or "")


def class_path(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def assign(frozen: object, **values: object) -> None:
    """Django's tasks and results are frozen to users. Its own backends change them like this."""
    for name, value in values.items():
        object.__setattr__(frozen, name, value)


def _task(job: Row, backend: str) -> Task[..., Any]:
    task = replace(find_task(job["type"]))
    is_deferred = job["run_at"] is not None and job["run_at"] > job["created_at"]
    # Not `using()`, which would refuse a queue or a priority that an operator has since chosen.
    assign(
        task,
        backend=backend,
        queue_name=job["queue"],
        priority=-job["priority"],
        run_after=_django_time(job["run_at"]) if is_deferred else None,
    )
    return task


def _arguments(payload: object) -> tuple[list[Any], dict[str, Any]]:
    if isinstance(payload, dict) and payload.keys() <= {"args", "kwargs"}:
        args, kwargs = payload.get("args", []), payload.get("kwargs", {})
        if isinstance(args, list) and isinstance(kwargs, dict):
            return args, kwargs
    raise ValueError('The payload of a task must have the form {"args": [...], "kwargs": {...}}.')


def _django_time(time: datetime | None) -> datetime | None:
    if time is None or settings.USE_TZ:
        return time
    return timezone.make_naive(time, timezone.get_default_timezone())
