"""Settings, workers, databases, a cluster and each role's buttons, in Chromium."""

from contextlib import ExitStack
from datetime import timedelta

import psycopg
import pytest
from playwright.sync_api import expect

from support import LOOPBACK, reserved_port, wait_until
from support_dashboard import (
    PASSWORD,
    add_users,
    control,
    dashboard_of,
    fill,
    listed_ids,
    load_demo,
    log_in,
    one,
    press,
    row,
)
from support_server import Server


@pytest.mark.parametrize(
    ("path", "noun", "table", "fields", "paused"),
    [
        ("/queues", "queue", "queues", {"Name": "a/../b"}, "paused"),
        ("/types", "type", "job_types", {"Name": "a/../b"}, "paused"),
        ("/rules", "strand rule", "strand_rules", {"Pattern": "a/../b"}, "max_in_flight = 0"),
    ],
)
def test_limits_are_created_edited_paused_and_deleted(
    server, page, path, noun, table, fields, paused
):
    state = f"SELECT rate_limit, rate_period, coalesce({paused}, false) FROM {table}"
    page.goto(path)
    press(page, f"New {noun}")
    fill(page, **fields, Rate_limit="5")
    press(page, "Create")
    press(page, "Pause a/../b")
    press(page, "Edit a/../b")
    fill(page, Rate_period="1 min")
    press(page, "Save")
    assert server.sql(state) == [(5, timedelta(minutes=1), True)]
    press(page, "Resume a/../b")
    assert server.sql(state) == [(5, timedelta(minutes=1), False)]
    press(page, "Edit a/../b")
    press(page, "Delete")
    press(page, "Delete")
    assert server.sql(state) == []


def test_a_cron_is_created_run_edited_and_paused(server, page):
    page.goto("/crons")
    press(page, "New cron")
    fill(page, Name="tidy", Type="sweep", Schedule="*/90 * * * *", Payload='{"days": 3}')
    press(page, "Create")
    expect(page.get_by_role("alert")).to_contain_text("22023")
    fill(page, Schedule="@yearly")
    press(page, "Create")
    press(page, "Run now tidy")
    jobs = wait_until(lambda: server.sql("SELECT type, payload FROM jobs"), "the cron runs")
    assert jobs == [("sweep", {"days": 3})]
    press(page, "Edit tidy")
    fill(page, Time_zone="Asia/Tokyo")
    page.get_by_label("Paused").check()
    press(page, "Save")
    assert server.sql("SELECT time_zone, paused FROM crons") == [("Asia/Tokyo", True)]
    press(page, "Resume tidy")
    assert one(server, "SELECT paused FROM crons") is False


def test_a_worker_is_shown_with_its_jobs(server, page):
    server.sql("INSERT INTO jobs (type) VALUES ('a'), ('b'), ('c')")
    server.sql("SELECT id FROM jobs FOR TAKE LEASE '1 hour'")
    with psycopg.connect(server.url, autocommit=True, application_name="mailer") as worker:
        worker.execute("SELECT id FROM jobs LIMIT 2 FOR TAKE HOLD")
        page.goto("/workers")
        expect(row(page, "mailer")).to_contain_text("b #2")
        press(row(page, "mailer"), "2")
        assert listed_ids(page) == [3, 2]


def test_each_database_shows_and_changes_only_its_own(server, page):
    server.sql("CREATE DATABASE shop")
    server.sql("INSERT INTO jobs (type) VALUES ('of jobs')")
    with psycopg.connect(server.url, dbname="shop", autocommit=True) as shop:
        shop.execute("INSERT INTO jobs (type) VALUES ('of shop')")
        page.goto("/jobs")
        page.locator(".databases summary").click()
        press(page, "shop")
        fill(page, Search="of")
        press(page, "Search")
        press(page, "Delete")
        press(page, "Delete 1 job")
        press(page, "Audit log")
        expect(row(page, "DELETE FROM jobs")).to_contain_text("jobwire web")
        assert shop.execute("SELECT type FROM jobs").fetchall() == []
    assert server.sql("SELECT type FROM jobs") == [("of jobs",)]

    add_users(server)
    server.sql(f"CREATE USER clerk PASSWORD '{PASSWORD}'; GRANT reader ON DATABASE shop TO clerk")
    page.goto("/")
    log_in(page, "clerk")
    expect(page.get_by_role("alert")).to_contain_text("shop")
    fill(page, Database="shop")
    log_in(page, "clerk")
    assert page.locator(".databases a").all_text_contents() == ["shop"]
    assert page.goto("/jobs?db=jobs").status == 403


# Each control that changes something, with its page and the roles that are offered it.
PRODUCERS, OPERATORS = {"producer", "operator", "admin"}, {"operator", "admin"}
CONTROLS = {
    "/jobs": {"Enqueue a job": PRODUCERS, "Delete": OPERATORS, "Audit log": OPERATORS},
    "/jobs/2": {"Enqueue a copy": PRODUCERS, "Retry": OPERATORS, "Edit": OPERATORS},
    "/failures?type=pack": {"Retry": OPERATORS},
    "/flow?name=catalogue:spring": {"Send": PRODUCERS, "Cancel": OPERATORS},
    "/queues": {"New queue": OPERATORS, "Pause emails": OPERATORS},
    "/types": {"New type": OPERATORS, "Edit pack": OPERATORS},
    "/rules": {"New strand rule": {"admin"}},
    "/crons": {"New cron": {"admin"}, "Run now Sitemap": {"admin"}},
}


@pytest.mark.parametrize("role", ["reader", "producer", "worker", "operator", "admin"])
def test_a_role_is_offered_what_it_may_do_and_the_server_refuses_the_rest(
    server, dashboard, page, role
):
    load_demo(server)
    add_users(server, role)
    page.goto("/jobs/2")
    log_in(page, f"the_{role}")
    expect(page.get_by_role("heading", level=1)).to_have_text("pack #2")
    for path, controls in CONTROLS.items():
        assert page.goto(path).status == 200
        for name, roles in controls.items():
            assert control(page, name).count() == (role in roles), (path, name)

    for path, form, roles, effect in [
        ("/jobs/new", {"type": "x"}, PRODUCERS, "jobs WHERE type = 'x'"),
        (
            "/flow/signal?name=order:1060",
            {"signal": "go"},
            PRODUCERS,
            "flow_steps WHERE step = '@go'",
        ),
        (
            "/jobs/change?action=retry&id=2",
            {"newest": "2", "count": "1", "counted_at": "infinity"},
            OPERATORS,
            "jobs WHERE id = 2 AND status = 'ready'",
        ),
        ("/queues/pause?name=emails", {"_": ""}, OPERATORS, "queues WHERE paused"),
        ("/crons/pause?name=Sitemap", {"_": ""}, {"admin"}, "crons WHERE paused"),
    ]:
        reply = page.request.post(path, form=form, headers={"origin": dashboard.url})
        changed = one(server, f"SELECT count(*) FROM {effect}")
        assert (reply.status, changed) == ((200, 1) if role in roles else (403, 0)), path
    audited = "SELECT DISTINCT user_name FROM audit_log WHERE application_name = 'jobwire web'"
    assert server.sql(audited) == ([(f"the_{role}",)] if role in OPERATORS else [])
    if role in OPERATORS:
        page.goto("/queues/edit?name=orders")
        assert page.get_by_label("Keep dead").count() == (role == "admin")
        fill(page, Max_in_flight="7")
        press(page, "Save")
        assert one(server, "SELECT max_in_flight FROM queues WHERE name = 'orders'") == 7


def test_a_disk_near_its_reserve_needs_attention(tmp_path, page):
    with (
        reserved_port() as port,
        Server(tmp_path / "full", port, "--disk-reserve=1000TiB") as server,
        dashboard_of(server.url) as dashboard,
    ):
        page.goto(dashboard.url)
        expect(page.get_by_text("The disk is down to its reserve")).to_be_visible()


def test_it_follows_a_cluster_and_tells_of_a_silent_node(tmp_path, page):
    with ExitStack() as stack:
        ports = [stack.enter_context(reserved_port()) for _ in range(6)]
        peers = ",".join(f"{id}={LOOPBACK}:{ports[id + 2]}" for id in [1, 2, 3])

        def node(id):
            flags = [f"--node-id={id}", f"--peer-listen={LOOPBACK}:{ports[id + 2]}"]
            return Server(tmp_path / f"node{id}", ports[id - 1], *flags, f"--peers={peers}")

        nodes = [stack.enter_context(node(id)) for id in [1, 2, 3]]
        hosts = ",".join(f"{LOOPBACK}:{port}" for port in ports[:3])
        dashboard = stack.enter_context(dashboard_of(f"postgres://{hosts}/jobs"))
        wait_until(lambda: dashboard.get("/cluster").text.count(">Answering<") == 3, "all answer")
        with nodes[0].down():
            wait_until(lambda: "Node 1 is silent" in dashboard.get("/").text, "node 1 is missed")
            page.goto(f"{dashboard.url}/cluster")
            expect(row(page, "Node 1")).to_contain_text("Silent")
