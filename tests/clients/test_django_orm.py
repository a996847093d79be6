"""Django's ORM and inspectdb, on their default settings."""

import io
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import django
import pytest
from django.conf import settings
from django.core.management import call_command
from django.core.paginator import Paginator
from django.db import connection, models, transaction
from django.db.models import Avg, Count, F, Value
from django.db.models.fields.json import KT
from django.db.models.functions import JSONObject, Now, TruncDay

from support import LOOPBACK

DATABASE = {
    "ENGINE": "django.db.backends.postgresql",
    "HOST": LOOPBACK,
    "NAME": "jobwire",
    "USER": "jobwire",
}
settings.configure(DATABASES={"default": DATABASE}, TIME_ZONE="UTC")
django.setup()


class Job(models.Model):
    id = models.BigAutoField(primary_key=True)
    queue = models.TextField(default="default")
    type = models.TextField()
    payload = models.JSONField(default=dict)
    priority = models.IntegerField(default=0)
    status = models.TextField(db_default="ready")
    run_at = models.DateTimeField(db_default=Now())
    timeout = models.DurationField(null=True)

    class Meta:
        app_label = "jobs"
        db_table = "jobs"
        managed = False
        ordering = ("id",)


@pytest.fixture(autouse=True)
def database(server):
    connection.settings_dict["PORT"] = server.port
    yield
    connection.close()


def enqueue(*users: int) -> list[Job]:
    payloads = [{"user": user, "to": {"plan": f"p{user}"}} for user in users]
    return Job.objects.bulk_create(Job(type="email", payload=payload) for payload in payloads)


def users(jobs) -> list[int]:
    return [job.payload["user"] for job in jobs]


def test_inspectdb_writes_a_model_of_each_relation():
    output = io.StringIO()
    call_command("inspectdb", "--include-views", stdout=output)
    assert "Unable to inspect" not in output.getvalue()
    assert "class FailedJobs(models.Model):" in output.getvalue()
    jobs = output.getvalue().partition("class Jobs(models.Model):")[2].partition("class Meta")[0]
    assert "id = models.BigAutoField(primary_key=True" in jobs
    assert "payload = models.JSONField(" in jobs
    assert "timeout = models.DurationField(blank=True, null=True" in jobs


def test_creates():
    run_at = datetime(2020, 2, 3, 4, 5, 6, 789, UTC)
    given = {"type": "it's é", "payload": {"user": 7}, "run_at": run_at}
    job = Job.objects.create(**given)
    assert job.status == "ready"
    assert Job.objects.values(*given).get(pk=job.pk) == given
    assert Job.objects.get_or_create(type="it's é") == (job, False)
    assert [job, *enqueue(1, 2)] == list(Job.objects.all())


def test_filters_by_a_json_key():
    enqueue(1, 2, 3)
    assert users(Job.objects.filter(payload__user=1)) == [1]
    assert users(Job.objects.filter(payload__user__gt=1)) == [2, 3]
    assert users(Job.objects.filter(payload__user__in=[1, 3])) == [1, 3]
    assert users(Job.objects.filter(payload__to__plan__icontains="P2")) == [2]
    assert users(Job.objects.filter(payload__contains={"user": 3})) == [3]
    assert users(Job.objects.filter(payload__has_key="to").exclude(payload__user=2)) == [1, 3]
    assert Job.objects.values_list(KT("payload__to__plan"), flat=True).first() == "p1"


def test_builds_a_json_object():
    enqueue(1)
    summaries = Job.objects.values_list(JSONObject(type="type", n=Value(1)), flat=True)
    assert list(summaries) == [{"type": "email", "n": 1}]


def test_pages():
    enqueue(1, 2, 3, 4, 5)
    pages = Paginator(Job.objects.all(), 2)
    assert (pages.count, users(pages.page(2))) == (5, [3, 4])
    assert users(Job.objects.iterator(chunk_size=2)) == [1, 2, 3, 4, 5]


def test_groups_by_day():
    days = [datetime(2020, 2, day, tzinfo=UTC) for day in (3, 3, 4)]
    Job.objects.bulk_create(Job(type="email", run_at=day + timedelta(hours=5)) for day in days)
    counts = Job.objects.values_list(TruncDay("run_at")).annotate(n=Count("*")).order_by("-n")
    assert list(counts) == [(days[0], 2), (days[2], 1)]


def test_updates_and_deletes():
    first, second, third = enqueue(1, 2, 3)
    first.status = "cancelled"
    first.save()
    second.priority, third.priority = 2, 3
    assert Job.objects.bulk_update([second, third], ["priority"]) == 2
    assert Job.objects.filter(status="ready").update(priority=F("priority") + 1) == 2
    second.delete()
    assert Job.objects.filter(priority=4).delete() == (1, {"jobs.Job": 1})
    assert users(Job.objects.all()) == [1]


def test_reads_an_interval():
    timeout = timedelta(seconds=90)
    Job.objects.create(type="email", timeout=timeout)
    assert Job.objects.get(timeout__gt=timedelta(minutes=1)).timeout == timeout
    assert Job.objects.aggregate(mean=Avg("timeout")) == {"mean": timeout}


def test_loses_no_update_under_a_row_lock():
    enqueue(1)

    def raise_priority(_: int) -> None:
        try:
            with transaction.atomic():
                job = Job.objects.select_for_update().get()
                job.priority += 1
                job.save()
        finally:
            connection.close()

    with ThreadPoolExecutor(4) as rivals:
        list(rivals.map(raise_priority, range(4)))
    assert Job.objects.get().priority == 4
