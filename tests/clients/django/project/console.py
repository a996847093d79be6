"""Stands for a web process. It runs each line of stdin, which is Python as a JSON string, and
answers with the value of its last expression, or with what it raised."""

import ast
import json
import os
import sys

import django

PRELUDE = """
import asyncio, os
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from django.db import transaction
from django.tasks import default_task_backend as backend
from jobwire_django import with_options
from shop.tasks import *
"""


def evaluate(code, names):
    module = ast.parse(code)
    last = module.body.pop() if isinstance(module.body[-1], ast.Expr) else None
    exec(compile(module, "<test>", "exec"), names)
    return last and eval(compile(ast.Expression(last.value), "<test>", "eval"), names)


def main():
    os.environ["DJANGO_SETTINGS_MODULE"] = "settings"
    django.setup()
    names = {}
    exec(PRELUDE, names)
    for line in sys.stdin:
        try:
            answer = {"value": evaluate(json.loads(line), names)}
        except Exception as error:
            notes = getattr(error, "__notes__", [])
            answer = {"error": " ".join([f"{type(error).__name__}: {error}", *notes])}
        print(json.dumps(answer, default=str), flush=True)


if __name__ == "__main__":
    main()
