"""Turns an enqueued task into a row, which `jobs` and the outbox both accept."""

from __future__ import annotations

import json
from datetime import UTC, datetime
from typing import Any

from django.tasks import TaskResult

from . import result_ids
from .task import JobwireTask

MAX_JSON_BYTES = 16 * 2**20

type Row = dict[str, Any]


def to_json(value: object) -> str:
    text = json.dumps(value, allow_nan=False, ensure_ascii=False)
    if len(text.encode()) > MAX_JSON_BYTES:
        raise ValueError("A task's arguments, or its return value, must fit in 16 MiB of JSON.")
    return text


def job_row(task: JobwireTask, result: TaskResult[..., Any], max_attempts: int | None) -> Row:
    """Has only the columns that are set, so that the rest take jobwire's defaults."""
    meta = {result_ids.META_KEY: result.id}
    unique_key = result_ids.unique_key_of(result.id)
    if task.unique_key not in (None, unique_key):
        meta["unique_key"] = task.unique_key
    row = {
        "queue": task.queue_name,
        "type": task.module_path,
        "payload": to_json({"args": result.args, "kwargs": result.kwargs}),
        # Django runs the highest first, and jobwire the lowest.
        "priority": -int(task.priority),
        "run_at": _in_utc(task.run_after),
        "max_attempts": task.max_attempts or max_attempts,
        "backoff_base": task.backoff_base,
        "backoff_exponent": task.backoff_exponent,
        "backoff_jitter": task.backoff_jitter,
        "timeout": task.timeout,
        "strand": task.strand,
        "unique_key": unique_key,
        # A generated key outlasts the run, so an INSERT whose reply was lost can be sent again.
        "unique_while": "exists" if task.unique_key is None else task.unique_while,
        "expires_at": _expiry(task),
        "meta": to_json(meta),
    }
    return {column: value for column, value in row.items() if value is not None}


def insert_statement(table: str, row: Row) -> str:
    values = ", ".join(f"%({column})s" for column in row)
    return f"INSERT INTO {table} ({', '.join(row)}) VALUES ({values})"


def _expiry(task: JobwireTask) -> datetime | None:
    if task.expires_at is not None or task.expires_after is None:
        return _in_utc(task.expires_at)
    now = datetime.now(UTC)
    return max(now, _in_utc(task.run_after) or now) + task.expires_after


def _in_utc(time: datetime | None) -> datetime | None:
    # Without USE_TZ a time is naive, and in the process's zone, which Django sets to TIME_ZONE.
    return time and time.astimezone(UTC)
