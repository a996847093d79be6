"""The class that `TASKS` names: it enqueues tasks, and fetches their results."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial
from typing import Any, cast

import psycopg
from django.core import checks
from django.db import DEFAULT_DB_ALIAS, connections
from django.tasks import Task, TaskResult, TaskResultStatus
from django.tasks.backends.base import BaseTaskBackend
from django.tasks.exceptions import InvalidTask, TaskResultDoesNotExist
from django.tasks.signals import task_enqueued
from django.utils import timezone

from . import result_ids
from .connections import Pool
from .discovery import find_task, import_tasks
from .exceptions import UnknownTask
from .lookup import find_job
from .outbox import DEFAULT_TABLE, Outbox
from .results import assign, task_result
from .rows import Row, insert_statement, job_row
from .task import JobwireTask, with_options

DEFAULT_URL = "postgres://jobwire@127.0.0.1:7432/jobs"
OPTION_NAMES = ("URL", "DATABASE", "OUTBOX", "MAX_ATTEMPTS", "RETRY_SECONDS", "TASK_MODULES")


class JobwireBackend(BaseTaskBackend):
    task_class = JobwireTask
    supports_async_task = True
    supports_defer = True
    supports_get_result = True
    supports_priority = True

    def __init__(self, alias: str, params: dict[str, Any]) -> None:
        super().__init__(alias, params)
        self.url: str = self.options.get("URL") or os.environ.get("JOBWIRE_URL", DEFAULT_URL)
        self.pool = Pool(self.url, self.options.get("RETRY_SECONDS", 5))
        self._database: str = self.options.get("DATABASE", DEFAULT_DB_ALIAS)
        self._outbox: Outbox | None = None
        if table := self.options.get("OUTBOX"):
            self._outbox = Outbox(self._database, DEFAULT_TABLE if table is True else table)

    def validate_task(self, task: Task[..., Any]) -> None:
        super().validate_task(task)
        if isinstance(task, JobwireTask):
            task.validate_options()

    def enqueue[**P, R](
        self, task: Task[P, R], args: list[Any], kwargs: dict[str, Any]
    ) -> TaskResult[P, R]:
        self.validate_task(task)
        _require_findable(task)
        # A task that was defined for another backend is a plain `Task`.
        options = task if isinstance(task, JobwireTask) else cast("JobwireTask", with_options(task))
        result = TaskResult(
            task=task,
            id=result_ids.new_id(task.queue_name, options.unique_key),
            status=TaskResultStatus.READY,
            enqueued_at=None,
            started_at=None,
            last_attempted_at=None,
            finished_at=None,
            args=args,
            kwargs=kwargs,
            backend=self.alias,
            errors=[],
            worker_ids=[],
        )
        # Built before the commit, so that bad arguments raise while a rollback is still possible.
        row = job_row(options, result, self.options.get("MAX_ATTEMPTS"))
        if self._outbox is None:
            self._after_commit(partial(self._send, row, result))
        else:
            self._outbox.insert(row)
            # Under manual commits Django has no hook, but the row is safe in the transaction.
            self._after_commit(partial(self._announce, result), must_wait=False)
        return result

    def get_result(self, result_id: str) -> TaskResult[..., Any]:
        # The relay deletes a row only once jobwire has its job, so this order cannot miss both.
        job = self._outbox.find(result_id) if self._outbox else None
        job = job or find_job(self.pool, result_id)
        if job is None:
            raise TaskResultDoesNotExist(result_id)
        try:
            result = task_result(job, self.alias)
        except UnknownTask:
            self.import_tasks()
            try:
                result = task_result(job, self.alias)
            except UnknownTask as error:
                raise TaskResultDoesNotExist(result_id) from error
        assign(result, id=result_id)
        return result

    def import_tasks(self) -> None:
        import_tasks(self.options.get("TASK_MODULES", ()))

    def check(self, **kwargs: Any) -> list[checks.CheckMessage]:
        problems = [
            f"{name!r} is not an option. The options are {', '.join(OPTION_NAMES)}."
            for name in self.options
            if name not in OPTION_NAMES
        ]
        if self._database not in connections:
            problems.append(f"DATABASE is {self._database!r}, which is not in DATABASES.")
        elif self._outbox and connections[self._database].vendor != "postgresql":
            problems.append(f"OUTBOX needs the database {self._database!r} to be PostgreSQL.")
        where = f"TASKS[{self.alias!r}]"
        return [checks.Error(problem, obj=where, id="jobwire.E001") for problem in problems]

    def _after_commit(self, action: Callable[[], None], *, must_wait: bool = True) -> None:
        database = connections[self._database]
        # Django's `get_autocommit()` would connect, and a project need not have a database.
        commits_manually = database.connection is not None and not database.autocommit
        if database.in_atomic_block or (commits_manually and must_wait):
            database.on_commit(action)
        else:
            action()

    def _send(self, row: Row, result: TaskResult[..., Any]) -> None:
        statement = f"{insert_statement('jobs', row)} ON CONFLICT DO NOTHING RETURNING id"
        try:
            self.pool.execute(statement, row)
        except psycopg.Error as error:
            error.add_note(
                f"jobwire did not confirm the task {row['type']} with id {result.id}. If it waited "
                "for a commit, that commit stands, and its later tasks were not enqueued."
            )
            raise
        self._announce(result)

    def _announce(self, result: TaskResult[..., Any]) -> None:
        assign(result, enqueued_at=timezone.now())
        # A receiver that raised would keep the transaction's later tasks from being sent.
        task_enqueued.send_robust(type(self), task_result=result)


def _require_findable(task: Task[..., Any]) -> None:
    """A job that no worker can run would otherwise show only by failing, later and elsewhere."""
    try:
        find_task(task.module_path)
    except UnknownTask:
        raise InvalidTask(
            f"A worker could not find {task.module_path}, as that name is not the task. "
            "Use @task as the function's outermost decorator."
        ) from None
