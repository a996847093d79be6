"""A task that also carries the columns that Django has no word for."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from datetime import datetime, timedelta
from math import inf
from typing import Any, Literal, TypedDict, Unpack, cast, get_args

from django.conf import settings
from django.tasks import Task
from django.tasks.exceptions import InvalidTask
from django.utils import timezone

UniqueWhile = Literal["queued", "active", "exists"]
MAX_NAME_BYTES = 1024
ZERO = timedelta(0)


class Options(TypedDict, total=False):
    """Each is the column of `jobs` with that name. None is the default."""

    max_attempts: int | None
    backoff_base: timedelta | None
    backoff_exponent: float | None
    backoff_jitter: timedelta | None
    timeout: timedelta | None
    strand: str | None
    unique_key: str | None
    unique_while: UniqueWhile | None
    expires_at: datetime | None
    # Not a column: it sets `expires_at` to this long after the task is due.
    expires_after: timedelta | None


# Only Django's type stubs make `Task` generic, so it takes no parameters when this runs.
@dataclass(frozen=True, slots=True, kw_only=True)
class JobwireTask(Task):  # type: ignore[type-arg]
    """From Django 6.1 on, `@task(...)` passes the `Options` to this class."""

    max_attempts: int | None = None
    backoff_base: timedelta | None = None
    backoff_exponent: float | None = None
    backoff_jitter: timedelta | None = None
    timeout: timedelta | None = None
    strand: str | None = None
    unique_key: str | None = None
    unique_while: UniqueWhile | None = None
    expires_at: datetime | None = None
    expires_after: timedelta | None = None

    def validate_options(self) -> None:
        """Refuses now what jobwire would refuse after the commit, too late for a rollback."""
        self._require("max_attempts", int, lambda count: 1 <= count < 2**31, "at least 1")
        self._require("backoff_exponent", int | float, lambda n: 0 <= n < inf, "0 or more")
        for name in "backoff_base", "backoff_jitter":
            self._require(name, timedelta, lambda d: d >= ZERO, "a timedelta of 0 or more")
        for name in "timeout", "expires_after":
            self._require(name, timedelta, lambda d: d > ZERO, "a timedelta of more than 0")
        for name in "queue_name", "strand", "unique_key":
            self._require(name, str, _is_name, "a string of 1 to 1,024 bytes, without NUL")
        words = get_args(UniqueWhile)
        self._require("unique_while", str, lambda word: word in words, f"one of {words}")
        self._require("expires_at", datetime, _is_unambiguous, "an aware datetime")

    def _require(self, name: str, kind: Any, is_valid: Callable[[Any], bool], what: str) -> None:
        value = getattr(self, name)
        if value is not None and not (isinstance(value, kind) and is_valid(value)):
            raise InvalidTask(f"{name} must be {what}, not {value!r}.")


def with_options[T: Task[..., Any]](task: T, **options: Unpack[Options]) -> T:
    """Like `task.using()`, for jobwire's options. Other backends ignore them."""
    current = {field.name: getattr(task, field.name) for field in fields(task)}
    return cast("T", JobwireTask(**{**current, **options}))


def _is_name(text: str) -> bool:
    return 0 < len(text.encode()) <= MAX_NAME_BYTES and "\0" not in text


def _is_unambiguous(time: datetime) -> bool:
    return timezone.is_aware(time) or not settings.USE_TZ
