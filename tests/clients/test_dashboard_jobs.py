"""Finding, reading and changing jobs and flows in Chromium."""

import csv
import io
import json
from pathlib import Path

from playwright.sync_api import expect

from support_dashboard import control, fill, listed_ids, load_demo, one, press, row


def search(page, words):
    page.goto("/jobs")
    fill(page, Search=words)
    press(page, "Search")
    return sorted(listed_ids(page))


def test_the_overview_puts_what_needs_attention_first(server, page):
    page.goto("/")
    expect(page.get_by_text("All is well")).to_be_visible()
    expect(page.get_by_text("No jobs yet")).to_be_visible()
    load_demo(server)
    server.sql("UPDATE queues SET paused = true WHERE name = 'emails'")
    for span in ["30 days", "1 hour"]:
        press(page, span)
        assert page.locator(".concern strong").all_inner_texts() == [
            "Strand ledger:gbp is halted",
            "Type deliver_webhook is failing",
            "Queue reports has no worker",
            "Queue emails is paused",
        ]
        ready = one(server, "SELECT count(*) FROM jobs WHERE status = 'ready'")
        completed = one(server, "SELECT count(*) FROM jobs WHERE status = 'completed'")
        tiles = page.locator(".tile strong").all_inner_texts()
        assert (tiles[0], tiles[2]) == (str(ready), str(completed))
    press(page, "See the job")
    expect(page.locator(".verdict")).to_contain_text("it halts its strand")


def test_the_search_box_takes_an_id_text_or_a_pair(server, page):
    payloads = [
        {"order": 1042, "customer": {"name": "Zoë", "email": "zoe@example.com"}},
        {"order": 10421, "note": '50% "off"', "customer": {"name": "Al"}},
        {"count": 1},
    ]
    for payload in payloads:
        server.sql("INSERT INTO jobs (type, payload) VALUES ('t', %s)", [json.dumps(payload)])
    escaped = r'{"phone": "\u002B4477", "name": "Ren\u00E9e"}'
    server.sql("INSERT INTO jobs (type, payload) VALUES ('u', %s)", [escaped])
    for error in ["Disk Quota exceeded, code=E7", "another"]:
        server.sql("SELECT fail(receipt, %s) FROM jobs WHERE id = 3 FOR TAKE", [error])
        server.sql("UPDATE jobs SET status = 'ready' WHERE id = 3")
    for words, expected in [
        ("2", [2]),
        ("1042", [1, 2]),
        ("order=1042", [1]),
        (" email = zoe@example.com ", [1]),
        ("customer.name=Al", [2]),
        ("name=Zoë", [1]),
        ("zoë", [1]),
        ('0% "OFF', [2]),
        ("5_%", []),
        ("disk quota", [3]),
        ("code=E7", [3]),
        ("+4477", [4]),
        ("RENÉE", [4]),
        ("name=Renée", [4]),
        ("type=t", [1, 2, 3]),
        ("' OR true --", []),
    ]:
        assert search(page, words) == expected, words
    expect(page.get_by_text("No job matches")).to_be_visible()


def test_filters_are_in_the_url_and_the_back_button_undoes_them(server, page):
    load_demo(server)

    def expected(condition, order="id DESC"):
        rows = server.sql(f"SELECT id FROM jobs WHERE {condition} ORDER BY {order} LIMIT 50")
        return [id for (id,) in rows]

    page.goto("/jobs")
    newest = listed_ids(page)
    press(page, "Older")
    assert listed_ids(page) == expected(f"id < {newest[-1]}")
    for fields, condition in [
        ({"Queue": "ledger"}, "queue = 'ledger'"),
        ({"Type": "refund", "Flow": "order:1015"}, "type = 'refund' AND flow = 'order:1015'"),
        ({"Strand": "ledger:gbp"}, "strand = 'ledger:gbp'"),
        ({"Unique key": "review:1002"}, "unique_key = 'review:1002'"),
        ({"Enqueued before (UTC)": "2001-01-01T00:00"}, "false"),
        ({"Enqueued from (UTC)": "2001-01-01T00:00", "WHERE": "attempts > 0"}, "attempts > 0"),
    ]:
        page.goto("/jobs")
        page.get_by_text("Filters", exact=True).click()
        fill(page, **fields)
        press(page, "Apply")
        assert listed_ids(page) == expected(condition), condition
    press(page, "Dead")
    assert listed_ids(page) == expected("status = 'dead'")
    page.go_back()
    assert listed_ids(page) == expected("attempts > 0")
    page.goto("/jobs?status=ready")
    assert listed_ids(page) == expected("status = 'ready'", "priority, run_at, id")


def test_one_job_the_ticked_ones_or_all_that_match_change_after_their_count(server, page):
    server.sql("INSERT INTO jobs (type) SELECT 't' || n % 2 FROM generate_series(1, 4300) AS n")
    page.goto("/jobs")
    for id in [4300, 4298]:
        page.get_by_label(f"Tick job {id}").check()
    press(page, "Reschedule")
    fill(page, **{"Or at this time (UTC)": "2999-01-02T03:04"})
    press(page, "Reschedule 2 jobs")
    expect(page.get_by_text("Rescheduled 2 jobs.")).to_be_visible()
    later = server.sql("SELECT id FROM jobs WHERE run_at = '2999-01-02 03:04Z' ORDER BY id")
    assert later == [(4298,), (4300,)]

    page.goto("/jobs?type=t1")
    press(page, "Cancel")
    server.sql("INSERT INTO jobs (type) VALUES ('t1')")
    press(page, "Cancel 2,150 jobs")
    by_status = "SELECT status, count(*) FROM jobs WHERE type = 't1' GROUP BY 1 ORDER BY 1"
    assert server.sql(by_status) == [("cancelled", 2150), ("ready", 1)]
    press(page, "Retry")
    press(page, "Retry 2,150 jobs")
    assert server.sql(by_status) == [("ready", 2151)]

    page.goto("/jobs/4300")
    press(page, "Run now")
    press(page, "Run 1 job")
    expect(page.locator(".verdict .badge")).to_have_text("Ready")
    press(page, "Delete")
    press(page, "Delete 1 job")
    assert one(server, "SELECT count(*) FROM jobs") == 4300
    page.goto("/jobs/4300")
    expect(page.get_by_role("alert")).to_contain_text("There is no job 4300")


def test_a_change_never_goes_beyond_what_was_counted(server, page):
    server.sql("INSERT INTO jobs (type) SELECT 't' FROM generate_series(1, 5000)")
    newest = "id IN (SELECT id FROM jobs ORDER BY id DESC LIMIT 2500)"
    page.goto(f"/jobs/change?action=delete&where={newest}")
    press(page, "Delete 2,500 jobs")
    assert server.sql("SELECT count(*), max(id) FROM jobs") == [(2500, 2500)]

    server.sql("SELECT bury(receipt) FROM jobs LIMIT 2 FOR TAKE")
    page.goto("/jobs/change?action=delete&status=dead")
    server.sql("SELECT bury(receipt) FROM jobs LIMIT 48 FOR TAKE")
    press(page, "Delete 2 jobs")
    assert one(server, "SELECT count(*) FROM jobs WHERE status = 'dead'") == 48

    server.sql("UPDATE jobs SET type = 'u' WHERE id = 100")
    page.goto("/jobs/change?action=delete&type=u")
    server.sql("UPDATE jobs SET type = 'u' WHERE id = 101")
    press(page, "Delete 1 job")
    expect(page.get_by_role("alert")).to_contain_text("More jobs match now")
    press(page, "Delete 2 jobs")
    assert one(server, "SELECT count(*) FROM jobs") == 2496


def test_a_cancelled_flow_is_taken_up_where_it_was_and_nothing_runs_early(server, page):
    server.sql("""INSERT INTO jobs (flow, type, after, run_if) VALUES
        ('f', 'a', NULL, DEFAULT), ('f', 'b', '{a}', DEFAULT), ('f', 'c', '{b}', DEFAULT),
        ('f', 'undo', '{b}', 'failed'), ('f', 'yielded', NULL, DEFAULT)""")
    server.sql("SELECT ack(receipt) FROM jobs WHERE type = 'a' FOR TAKE")
    server.sql("SELECT yield(receipt, after => '{b}') FROM jobs WHERE type = 'yielded' FOR TAKE")
    page.goto("/flow?name=f")
    press(page, "Cancel")
    press(page, "Cancel 4 jobs")
    expect(page.locator(".notice")).to_have_text("Cancelled 4 jobs.")
    press(page, "Retry")
    press(page, "Retry 1 job")
    statuses = dict(server.sql("SELECT type, status FROM jobs WHERE type <> 'a'"))
    assert statuses == {"b": "ready", "c": "pending", "undo": "cancelled", "yielded": "cancelled"}


def test_a_retry_passes_over_a_job_whose_key_is_taken(server, page):
    for key in ["a", "b", "c"]:
        server.sql("INSERT INTO jobs (type, unique_key) VALUES ('t', %s)", [key])
    server.sql("SELECT bury(receipt) FROM jobs LIMIT 3 FOR TAKE")
    server.sql("INSERT INTO jobs (type, unique_key) VALUES ('t', 'b')")
    page.goto("/jobs?status=dead")
    press(page, "Retry")
    press(page, "Retry 3 jobs")
    expect(page.locator(".notice")).to_contain_text("Retried 2 jobs. 1 could not be")
    assert server.sql("SELECT id FROM jobs WHERE status = 'dead'") == [(2,)]


def test_a_job_says_why_it_is_not_running(server, page):
    load_demo(server)
    server.sql("UPDATE queues SET paused = true WHERE name = 'webhooks'")
    server.sql("UPDATE job_types SET paused = true WHERE name = 'stock_report'")
    server.sql("""INSERT INTO jobs (type, run_at, expires_at) VALUES
        ('late', now() + interval '2 h', now() + interval '1 h'), ('never', 'infinity', NULL)""")
    for condition, words in [
        ("type = 'late'", "It will not run, as it expires"),
        ("type = 'never'", "until it is rescheduled"),
        ("type = 'sales_report'", "no worker is taking jobs from reports"),
        ("type = 'stock_report'", "Its type, stock_report, is paused"),
        ("queue = 'webhooks' AND status = 'ready'", "Its queue, webhooks, is paused"),
        ("queue = 'images' AND status = 'ready'", "as many jobs in flight as it allows"),
        ("queue = 'emails' AND status = 'ready'", "waiting for a free worker"),
        ("strand = 'ledger:gbp' AND status = 'ready'", "has died, and halts it"),
        ("strand = 'ledger:eur'", "comes first, and is ready"),
        ("type = 'publish'", "the step resize_photo and the signal approved"),
        ("type = 'review_request'", "not due yet"),
        ("status = 'retrying'", "is backing off"),
        ("status = 'in_flight'", "shop-worker"),
        ("type = 'ship' AND status = 'cancelled'", 'step "pack" failed'),
    ]:
        page.goto(f"/jobs/{one(server, f'SELECT max(id) FROM jobs WHERE {condition}')}")
        expect(page.locator(".verdict")).to_contain_text(words)
    for condition, shown in [
        ("type = 'pack' AND status = 'dead'", ["OutOfStock", "warehouse.py", "trace_id", "Died"]),
        ("type = 'charge' AND status = 'completed'", ["Result", '"ch_']),
        ("checkpoint IS NOT NULL", ["Progress", '"widths_done": 2']),
    ]:
        page.goto(f"/jobs/{one(server, f'SELECT max(id) FROM jobs WHERE {condition}')}")
        for text in shown:
            expect(page.locator("#page")).to_contain_text(text)


def test_an_edit_saves_only_what_was_changed_and_a_copy_keeps_the_rest(server, page):
    payload = '{"b":  1.50,\r\n"a": 2}'
    server.sql("INSERT INTO jobs (type, payload, unique_key) VALUES ('t', %s, 'k')", [payload])
    page.goto("/jobs/1")
    press(page, "Edit")
    server.sql("UPDATE jobs SET max_attempts = 3")
    fill(page, Priority="-5", Meta="{not json")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("22P02")
    fill(page, Meta="")
    press(page, "Save")
    press(page, "Enqueue a copy")
    fill(page, Queue=" urgent ")
    press(page, "Enqueue")
    page.goto("/jobs")
    press(page, "Enqueue a job")
    fill(page, Type="new", Payload="[1]")
    press(page, "Enqueue")
    columns = "queue, type, payload::text, priority, max_attempts, unique_key"
    assert server.sql(f"SELECT {columns} FROM jobs ORDER BY id") == [
        ("default", "t", payload, -5, 3, "k"),
        ("urgent", "t", payload, -5, 3, None),
        ("default", "new", "[1]", 0, 25, None),
    ]


def test_a_huge_payload_is_cut_short_and_survives_an_edit_and_a_copy(server, page):
    payload = json.dumps("x" * (16 * 2**20 - 2))
    server.sql("INSERT INTO jobs (type, payload) VALUES ('t', %s)", [payload])
    for path in ["/jobs", "/jobs/1/edit", "/jobs/1"]:
        assert len(page.goto(path).body()) < 100_000
    with page.expect_download() as download:
        control(page, "Download all 16,777,216 bytes").click()
    assert Path(download.value.path()).read_text() == payload
    press(page, "Edit")
    fill(page, Priority="1")
    press(page, "Save")
    press(page, "Enqueue a copy")
    press(page, "Enqueue")
    sizes = server.sql("SELECT priority, octet_length(payload::text) FROM jobs")
    assert sizes == [(1, len(payload))] * 2


def test_failures_are_grouped_and_a_group_is_retried_over_time(server, page):
    server.sql("INSERT INTO jobs (type) SELECT 'hook' FROM generate_series(1, 30)")
    error = "'HTTP ' || CASE WHEN id <= 20 THEN 503 ELSE 404 END || ' for ord_' || md5(id::text)"
    server.sql(f"SELECT bury(receipt, {error}) FROM jobs LIMIT 30 FOR TAKE")
    page.goto("/failures")
    assert page.locator("tbody tr").count() == 2
    expect(row(page, "503").get_by_role("img")).to_have_accessible_name("20 failures in 24 hours")
    press(row(page, "HTTP 503"), "Retry")
    page.get_by_label("Pace").select_option(label="Spread over 1 hour")
    press(page, "Retry 20 jobs")
    spread = """SELECT count(DISTINCT run_at), max(id), max(run_at) < now() + interval '1 hour',
        max(run_at) > now() + interval '10 min' FROM jobs WHERE status <> 'dead'"""
    assert server.sql(spread) == [(20, 20, True, True)]
    press(row(page, "HTTP 404"), "Retry")
    press(page, "Retry 10 jobs")
    assert one(server, "SELECT count(*) FROM jobs WHERE id > 20 AND status = 'ready'") == 10


def test_a_flow_is_drawn_signalled_retried_and_cancelled(server, page):
    load_demo(server)

    def statuses(flow):
        return dict(server.sql("SELECT step, status FROM jobs WHERE flow = %s", [flow]))

    page.goto("/flows")
    press(page, "catalogue:spring")
    left = {
        step.locator(".name").text_content(): step.bounding_box()["x"]
        for step in page.locator(".step").all()
    }
    assert left["download"] < left["resize_photo"] < left["publish"] < left["alert_buyer"]
    expect(page.locator(".step", has_text="resize_photo")).to_contain_text("done")
    fill(page, **{"Result, as JSON (optional)": '{"by": "ada"}'})
    press(page, "Send")
    assert one(server, "SELECT result FROM flow_steps WHERE step = '@approved'") == {"by": "ada"}
    press(page, "Cancel")
    press(page, "Cancel 39 jobs")
    assert one(server, "SELECT unfinished FROM flows WHERE flow = 'catalogue:spring'") == 0
    assert statuses("catalogue:spring")["alert_buyer"] == "cancelled"

    page.goto("/flows")
    press(page, "Failed")
    press(page, "order:1015")
    press(page, "Retry")
    press(page, "Retry 1 job")
    assert [statuses("order:1015")[step] for step in ["pack", "ship"]] == ["ready", "pending"]


def test_the_console_runs_reports_and_exports_no_formula(server, page):
    load_demo(server)
    page.goto("/sql")
    for report in page.get_by_label("Reports").get_by_role("link").all_inner_texts():
        press(page, report)
        expect(page.locator("table.result")).to_be_visible()
    page.goto("/jobs?queue=ledger")
    page.get_by_text("Show the SQL behind this page").click()
    press(page.locator(".behind p").last, "Open in the console")
    expect(page.get_by_role("heading", name="8 rows")).to_be_visible()

    cells = "'=1+1' AS \"=a\", ' @x', -2, '-2', E'\\tb', 'é,\"\n', NULL, '-Infinity'::float8"
    fill(page, Query=f"SELECT {cells} FROM generate_series(1, 3000);")
    with page.expect_download() as download:
        control(page, "Export as CSV").click()
    text = Path(download.value.path()).read_bytes().decode("utf-8-sig")
    header, *lines = csv.reader(io.StringIO(text, newline=""))
    assert header[0] == "'=a"
    assert lines == [["'=1+1", "' @x", "-2", "'-2", "'\tb", 'é,"\n', "", "'-Infinity"]] * 3000
    press(page, "Run")
    assert page.locator("table.result tbody tr").count() == 1000
