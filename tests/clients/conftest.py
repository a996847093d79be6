"""Gives each test a real server of its own."""

import signal

import pytest
from playwright.sync_api import sync_playwright

from support import DEADLINE_SECONDS, forget_own_settings, reserved_port
from support_dashboard import chromium, dashboard_of
from support_postgres import running_postgres
from support_server import SecureServer, Server, make_certificates

pytest.register_assert_rewrite("support_examples", "support_jobs")
forget_own_settings()
# A shell's background job ignores SIGINT. Its children would too, and a JVM never undoes that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def server(tmp_path):
    with reserved_port() as port, Server(tmp_path / "data", port) as server:
        yield server


@pytest.fixture
def postgres():
    with running_postgres() as postgres:
        yield postgres


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    return make_certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture
def secure_server(tmp_path, certificates):
    with (
        reserved_port() as port,
        SecureServer(tmp_path / "secure-data", port, certificates) as server,
    ):
        yield server


@pytest.fixture
def dashboard(server):
    with dashboard_of(server.url) as dashboard:
        yield dashboard


# Playwright keeps an event loop running, which would stop asyncio's tests if it outlived its own.
@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium())
        yield browser
        browser.close()


@pytest.fixture
def page(browser, dashboard):
    """Fails the test if a script throws, or the content security policy stops anything."""
    context = browser.new_context(base_url=dashboard.url, ignore_https_errors=True)
    context.set_default_timeout(DEADLINE_SECONDS * 1000)
    page, faults = context.new_page(), []
    page.on("pageerror", faults.append)
    page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
    yield page
    context.close()
    assert faults == []
