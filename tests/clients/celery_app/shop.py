"""A Celery app on default settings. Its tasks leave their traces in the working directory."""

import os
import time
from pathlib import Path

from celery import Celery

app = Celery("shop", broker=os.environ["SHOP_BROKER_URL"])
app.conf.beat_schedule = {"tick": {"task": "shop.note", "schedule": 0.5, "args": ["tick"]}}


@app.task
def note(text):
    with open("notes", "a") as notes:
        print(text, file=notes)


@app.task
def note_the_time():
    note(time.time())


@app.task(bind=True, default_retry_delay=0.1)
def fail_twice(self):
    note(f"try {self.request.retries}")
    if self.request.retries < 2:
        raise self.retry()


@app.task(acks_late=True)
def wait_for_the_gate():
    note("started")
    while not Path("gate").exists():
        time.sleep(0.02)
    note("finished")
