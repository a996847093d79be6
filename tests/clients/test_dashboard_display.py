"""Live updates, the keyboard, axe's checks and a phone's width, in Chromium."""

import pytest
from playwright.sync_api import expect

from support import ROOT
from support_dashboard import control, fill, listed_ids, load_demo, one, row

AXE = ROOT / "tests/clients/node/node_modules/axe-core/axe.min.js"
PAGES = """/ /jobs /jobs?where=attempts>0 /jobs?q=nothing /jobs/2 /jobs/2/edit /jobs/0
    /jobs/change?action=reschedule /failures /flows /flow?name=catalogue:spring /workers /queues
    /queues/edit /types /rules /crons /crons/edit?name=Sitemap /cluster /audit /sql
    /sql?sql=TABLE+queue_stats /login /nowhere""".split()  # noqa: SIM905


@pytest.mark.parametrize(("theme", "width"), [("light", 1280), ("dark", 360)])
def test_every_page_passes_axe_and_fits_the_window(server, page, theme, width):
    load_demo(server)
    page.emulate_media(color_scheme=theme)
    page.set_viewport_size({"width": width, "height": 800})
    page.add_init_script(path=AXE)
    faults = []
    for path in PAGES:
        page.goto(path)
        for fault in page.evaluate("axe.run()")["violations"]:
            faults.append((path, fault["id"], fault["nodes"][0]["html"][:200]))
        if page.evaluate("document.documentElement.scrollWidth") > width:
            faults.append((path, "too wide"))
    assert faults == []


def test_live_updates_move_nothing_that_is_read_typed_or_ticked(server, page):
    server.sql("INSERT INTO jobs (type) VALUES ('first'), ('second'), ('third')")
    page.goto("/jobs")
    page.get_by_label("Tick job 2").check()
    fill(page, Search="half typed")
    place = row(page, "first").bounding_box()
    server.sql("""INSERT INTO jobs (type) VALUES ('fourth'); DELETE FROM jobs WHERE id = 3;
        SELECT bury(receipt, 'a long story') FROM jobs WHERE id = 2 FOR TAKE""")
    expect(row(page, "second")).to_contain_text("Dead")
    expect(control(page, "Show them")).to_be_visible()
    assert (listed_ids(page), row(page, "first").bounding_box()) == ([3, 2, 1], place)
    expect(page.get_by_role("searchbox")).to_be_focused()
    control(page, "Show them").click()
    assert listed_ids(page) == [4, 2, 1]
    expect(page.get_by_label("Tick job 2")).to_be_checked()
    expect(page.get_by_role("searchbox")).to_have_value("half typed")


def test_a_lost_server_is_told_of_and_the_page_comes_back_by_itself(server, page):
    page.goto("/")
    with server.down():
        expect(page.get_by_text("Disconnected")).to_be_visible()
    server.sql("INSERT INTO jobs (type) VALUES ('t')")
    expect(page.locator(".tile strong").first).to_have_text("1")
    expect(page.get_by_text("Disconnected")).to_be_hidden()
    with server.down():
        assert page.goto("/jobs").status == 503
        expect(page.get_by_role("alert")).to_contain_text("Check that the server is running")
    expect(row(page, "#1")).to_be_visible()


def test_a_job_is_found_and_cancelled_by_keyboard_alone(server, page):
    server.sql("""INSERT INTO jobs (type, payload) VALUES ('a', '"hay"'), ('b', '"needle"')""")

    def tab_to_and_enter(name):
        for _ in range(60):
            page.keyboard.press("Tab")
            if page.evaluate("document.activeElement.textContent") == name:
                with page.expect_navigation():
                    return page.keyboard.press("Enter")
        raise AssertionError(f"Tab does not reach {name}")

    page.goto("/")
    tab_to_and_enter("Jobs")
    with page.expect_navigation():
        page.keyboard.type("/needle\n")
    for name in ["b", "Cancel", "Cancel 1 job"]:
        tab_to_and_enter(name)
    assert one(server, "SELECT type FROM jobs WHERE status = 'cancelled'") == "b"


def test_the_menu_opens_on_a_phone_and_the_chosen_theme_lasts(page):
    def background():
        return page.evaluate("getComputedStyle(document.body).backgroundColor")

    page.set_viewport_size({"width": 360, "height": 800})
    page.goto("/")
    light = background()
    expect(control(page, "Switch theme")).to_be_hidden()
    control(page, "Menu").click()
    control(page, "Switch theme").click()
    dark = background()
    page.goto("/jobs")
    assert background() == dark != light
