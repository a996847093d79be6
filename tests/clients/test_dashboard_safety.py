"""What the dashboard refuses, and what it does with hostile text."""

import re
import subprocess
from contextlib import ExitStack

import psycopg
import pytest
from playwright.sync_api import expect

from support import LOOPBACK, wait_until
from support_dashboard import PASSWORD, add_users, control, dashboard_of, fill, log_in, one, press
from support_server import BINARY

SLOW = "(SELECT count(*) FROM generate_series(1, 100000000000)) > 0"


def test_a_foreign_host_or_origin_is_refused_even_with_no_users(server, dashboard):
    job = {"type": "t"}
    assert dashboard.send("/", Host=f"rebound.example:{dashboard.port}").status == 403
    assert dashboard.send("/", Host=f"localhost:{dashboard.port}").status == 200
    assert dashboard.send("/jobs/new", job).status == 403
    for origin in ["null", "http://other.example", f"http://{LOOPBACK}:1", f"{dashboard.url}.x"]:
        assert dashboard.send("/jobs/new", job, Origin=origin).status == 403
    assert dashboard.send("/", Sec_Fetch_Site="cross-site", Sec_Fetch_Dest="image").status == 403
    assert dashboard.send("/", Sec_Fetch_Site="cross-site", Sec_Fetch_Dest="document").status == 200
    assert one(server, "SELECT count(*) FROM jobs") == 0
    assert dashboard.send("/jobs/new", job, Origin=dashboard.url).status == 303
    for path in ["/", "/nowhere", "/login"]:
        policy = dashboard.send(path).headers["content-security-policy"]
        assert policy.startswith("default-src 'none'") and "unsafe" not in policy


def test_no_get_and_nothing_typed_changes_anything(server, dashboard):
    server.sql("INSERT INTO jobs (type, flow) VALUES ('t', 'f'), ('u', 'f')")
    server.sql("SELECT id FROM jobs FOR TAKE LEASE '1 hour'")
    state = "SELECT (SELECT jsonb_agg(jobs) FROM jobs), (SELECT count(*) FROM flow_steps)"
    before = server.sql(state)
    with psycopg.connect(server.url, autocommit=True) as bystander:
        end = f"pg_terminate_backend({bystander.info.backend_pid})"
        for typed in [
            "true; DELETE FROM jobs",
            "true); DELETE FROM jobs WHERE (true",
            "false) OR (true",
            "true) UNION SELECT 1 FROM jobs WHERE (true",
            "true FOR TAKE",
            "true ORDER BY 1",
            "true /*",
            "ack(receipt)",
            "signal('f', 's')",
            "id = $1",
            "type = '\0'",
            end,
            end.upper(),
        ]:
            assert dashboard.get("/jobs", where=typed).status == 422, typed
        for typed in [
            "DELETE FROM jobs",
            "SELECT 1; DELETE FROM jobs",
            "SET default_transaction_read_only = off; DELETE FROM jobs",
            "EXPLAIN ANALYZE DELETE FROM jobs",
            "WITH gone AS (DELETE FROM jobs RETURNING id) SELECT * FROM gone",
            "SELECT id FROM jobs FOR TAKE LEASE '1 hour'",
            "SELECT ack(receipt) FROM jobs WHERE id = 1",
            "SELECT pg_notify('ack', receipt) FROM jobs WHERE id = 1",
            "SELECT signal('f', 's')",
            "BACKUP TO STDOUT",
            "LISTEN jobs",
            f"SELECT {end}",
        ]:
            for path in ["/sql", "/sql/csv"]:
                assert dashboard.get(path, sql=typed).status in (403, 422), typed
        bystander.execute("SELECT 1")
    assert dashboard.get("/jobs/change", action="delete", newest="9").status == 200
    assert dashboard.get("/queues/pause", name="default").status == 405
    for typed in ["EXPLAIN ANALYZE SELECT * FROM jobs", "TABLE jobs", "-- all\nVALUES (1);"]:
        assert dashboard.get("/sql", sql=typed).status == 200, typed
    assert server.sql(state) == before
    assert one(server, "SELECT count(*) FROM audit_log") == 0
    chosen = dashboard.get("/jobs", type="t", where="false OR true -- )").text
    assert re.findall(r'<tr data-key="(\d+)"', chosen) == ["1"]


def test_hostile_text_stays_text_on_every_page(server, page):
    text = "\"'></title></textarea></svg><img src=x class=evil>&amp;\\ $1 %"
    with psycopg.connect(server.url, autocommit=True, application_name=text) as worker:
        names = {"text": text, "json": psycopg.types.json.Jsonb({text: text})}
        for sql in [
            """INSERT INTO jobs (queue, type, strand, flow, payload, meta)
               SELECT %(text)s, %(text)s, %(text)s, %(text)s, %(json)s, %(json)s
               FROM generate_series(1, 2)""",
            "SELECT bury(receipt, %(text)s, backtrace => %(text)s) FROM jobs FOR TAKE",
            "SELECT id FROM jobs FOR TAKE HOLD",
            "INSERT INTO crons (name, type, schedule) VALUES (%(text)s, %(text)s, '@yearly')",
            "INSERT INTO strand_rules (pattern) VALUES (%(text)s)",
        ]:
            worker.execute(sql, names)

        def check():
            assert page.locator(".evil").count() == 0
            assert page.get_by_role("alert").count() == 0
            assert text in page.locator("main").text_content(), page.url

        lists = "/ /jobs /failures /flows /workers /queues /types /rules /crons /audit"
        for path in [*lists.split(), "/sql?sql=TABLE jobs", "/jobs/1"]:
            page.goto(path)
            check()
        press(page.locator("dt:text-is('Flow') + dd"), text)
        expect(page.locator(".step")).to_contain_text(text)
        check()
        press(page, "Retry")
        check()
        press(page, "Retry 1 job")
        page.goto("/queues")
        press(page, f"Pause {text}")
        expect(page.locator(".notice")).to_contain_text(text)
        assert server.sql("SELECT name FROM queues WHERE paused") == [(text,)]
        page.goto("/jobs")
        fill(page, Search=text)
        press(page, "Search")
        check()


def test_a_login_is_needed_limited_and_ends(server, page):
    add_users(server, "reader", "worker")
    with dashboard_of(server.url) as dashboard:
        assert PASSWORD in server.url
        assert dashboard.send("/jobs").headers["location"] == "/login?next=%2Fjobs"
        page.goto(f"{dashboard.url}/login?next=//other.example")
        for _ in range(5):
            log_in(page, "the_worker", "wrong")
            expect(page.get_by_role("alert")).to_contain_text("password is wrong")
        log_in(page, "the_worker")
        expect(page.get_by_role("alert")).to_contain_text("Too many logins have failed")
        log_in(page, "the_reader")
        assert page.url == f"{dashboard.url}/"
        [cookie] = page.context.cookies()
        assert (cookie["httpOnly"], cookie["sameSite"]) == (True, "Lax")
        press(page, "Log out")
        assert dashboard.send("/", Cookie=f"{cookie['name']}={cookie['value']}").status == 303

        log_in(page, "the_reader")
        server.sql("ALTER USER the_reader PASSWORD 'new'")
        expect(page.get_by_text("Your login has ended.")).to_be_visible()
    with dashboard_of(server.url, "--login-lifetime=1s") as dashboard:
        form = {"user": "jobwire", "password": PASSWORD}
        cookie = dashboard.send("/login", form, Origin=dashboard.url).headers["set-cookie"]
        wait_until(lambda: dashboard.send("/", Cookie=cookie).status == 303, "the login ends")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--listen=0.0.0.0:0"], "passwords need TLS"),
        (["--listen=127.0.0.1:0", "--public-url=http://ops.example"], "passwords need TLS"),
        (["--listen=127.0.0.1:0", "--behind-proxy"], "has no users"),
    ],
)
def test_it_keeps_to_loopback_without_tls_or_users(server, flags, words):
    ran = subprocess.run([BINARY, "web", "--url", server.url, *flags], capture_output=True)
    assert ran.returncode == 1 and words in ran.stderr.decode()


def test_a_server_that_turns_out_to_have_no_users_lets_nobody_in_through_a_proxy(server):
    flags = ["--behind-proxy", "--public-url=https://ops.example"]
    with ExitStack() as stack:
        with server.down():
            dashboard = stack.enter_context(dashboard_of(server.url, *flags))
        assert dashboard.send("/", Host="ops.example").status == 303
        form = {"user": "any", "password": "any"}
        assert dashboard.send("/login", form, Origin="https://ops.example").status == 403


def test_it_serves_https_under_a_prefix(secure_server, certificates, page):
    flags = ["--https-cert", certificates.cert_file, "--https-key", certificates.key_file]
    with dashboard_of(secure_server.url, *flags, "--public-url=https://ops.example/a/b/") as web:
        page.goto(f"https://localhost:{web.port}/a/b")
        log_in(page, "jobwire", secure_server.password)
        [cookie] = page.context.cookies()
        assert (cookie["secure"], cookie["path"]) == (True, "/a/b/")
        press(page.get_by_label("Sections"), "Jobs")
        press(page, "Enqueue a job")
        fill(page, Type="t")
        press(page, "Enqueue")
        expect(page.get_by_role("heading", level=1)).to_have_text("t #1")
        urls = re.findall(r'(?:href|src|action)="([^"#][^"]*)"', page.content())
        assert urls and all(url.startswith("/a/b/") for url in urls)


def test_a_search_can_be_cancelled_and_has_a_time_limit(server, page):
    server.sql("INSERT INTO jobs (type) VALUES ('t')")
    running = """SELECT count(*) FROM pg_stat_activity
        WHERE application_name = 'jobwire web' AND query LIKE '%generate_series%'"""
    with dashboard_of(server.url, "--query-timeout=1h") as dashboard:
        page.goto(f"{dashboard.url}/jobs?where=true")
        fill(page, WHERE=SLOW)
        # Playwright cannot reach into a page while it is being left, so the page presses for it.
        page.evaluate("""() => new MutationObserver(() => {
            setTimeout(() => document.querySelector('#toast button')?.click(), 3000);
        }).observe(document.querySelector('#toast'), {childList: true})""")
        control(page, "Apply").click(no_wait_after=True)
        wait_until(lambda: one(server, running) == 1, "the search runs")
        wait_until(lambda: one(server, running) == 0, "the search stops")
    with dashboard_of(server.url, "--query-timeout=200ms") as dashboard:
        reply = dashboard.get("/jobs", where=SLOW)
        assert "57014" in reply.text and "--query-timeout" in reply.text
