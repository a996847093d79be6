"""Django's defaults, but for what a test chooses through the environment."""

import json
import os

INSTALLED_APPS = ["jobwire_django", "shop"]
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}}
TASKS = {
    "default": {
        "BACKEND": "jobwire_django.JobwireBackend",
        "QUEUES": ["default", "mail"],
        "OPTIONS": json.loads(os.environ["SHOP_OPTIONS"]),
    },
    "immediate": {"BACKEND": "django.tasks.backends.immediate.ImmediateBackend"},
}
globals().update(json.loads(os.environ["SHOP_SETTINGS"]))
