"""Finds the task that a job names.

Whoever can enqueue chooses a job's `type`, so that text never decides what is imported. Modules
are loaded from the settings, and a path is only looked up among those that are loaded.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable
from importlib import import_module
from typing import Any, cast

from django.tasks import Task
from django.utils.module_loading import autodiscover_modules

from .exceptions import UnknownTask


def import_tasks(extra_modules: Iterable[str]) -> None:
    autodiscover_modules("tasks")
    for name in extra_modules:
        import_module(name)


def find_task(path: str) -> Task[..., Any]:
    module_name, _, name = path.rpartition(".")
    # `getattr` could run a module's `__getattr__`, and `isinstance` would wake a lazy object.
    found = getattr(sys.modules.get(module_name), "__dict__", {}).get(name)
    if not issubclass(type(found), Task):
        raise UnknownTask(
            f"{path!r} is not a known task. Define it in the `tasks` module of an installed app, "
            "or list its module in the backend's TASK_MODULES option."
        )
    return cast("Task[..., Any]", found)
