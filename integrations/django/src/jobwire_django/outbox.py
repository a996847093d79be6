"""The table in the application's PostgreSQL from which `jobwire relay` moves jobs."""

import json
from collections import defaultdict

from django.db import connections

from . import result_ids
from .rows import Row, insert_statement

DEFAULT_TABLE = "jobwire_outbox"


class Outbox:
    def __init__(self, database: str, table: str) -> None:
        """`table` is from the settings, and is written as in SQL, like the relay's `--table`."""
        self._database = database
        self._table = table

    def insert(self, row: Row) -> None:
        """Uses Django's connection, and so joins whatever transaction is open."""
        with connections[self._database].cursor() as cursor:
            cursor.execute(insert_statement(self._table, row), row)

    def find(self, result_id: str) -> Row | None:
        """A row that waits for the relay or that jobwire refused, as the job that it stands for."""
        if (key := result_ids.unique_key_of(result_id)) is None:
            return None
        with connections[self._database].cursor() as cursor:
            cursor.execute(
                f"""SELECT queue, type, priority, payload::text, error FROM {self._table}
                WHERE unique_key = %s AND meta ->> '{result_ids.META_KEY}' = %s""",
                [key, result_id],
            )
            found = cursor.fetchone()
        if found is None:
            return None
        queue, task_path, priority, payload, error = found
        # Whatever else a job has, such as its times, is null as yet.
        return defaultdict(
            lambda: None,
            queue=queue,
            type=task_path,
            priority=priority,
            payload=json.loads(payload),
            status="ready" if error is None else "dead",
            last_error=error,
        )
