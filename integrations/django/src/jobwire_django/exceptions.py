"""The errors that this package adds to Django's."""

from django.tasks.exceptions import TaskException


class JobFailed(TaskException):
    """Stands in `TaskResult.errors` for a failure that no task raised, such as a timeout."""


class UnknownTask(TaskException):
    """A job's type is not the path of a task that this process has loaded."""
