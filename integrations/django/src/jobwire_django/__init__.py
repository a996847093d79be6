"""A jobwire backend for Django's Tasks framework."""

from .backend import JobwireBackend
from .exceptions import JobFailed
from .task import with_options

__all__ = ["JobFailed", "JobwireBackend", "with_options"]
