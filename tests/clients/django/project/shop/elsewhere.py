"""A module that nothing imports, unless TASK_MODULES names it."""

from django.tasks import task

from shop.tasks import note

note("trespass", "imported")


@task
def greet():
    return "hello"
