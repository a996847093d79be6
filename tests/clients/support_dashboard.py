"""A `jobwire web` process, and a browser's view of it."""

import http.client
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.parse import urlencode

from playwright.sync_api import Locator, Page, expect

from support import DEADLINE_SECONDS, LOOPBACK, ROOT, reserved_port, wait_until_listening
from support_server import BINARY, Server

expect.set_options(timeout=DEADLINE_SECONDS * 1000)
PASSWORD = "correct-horse-battery"


def chromium() -> str:
    path = shutil.which("chromium")
    assert path, "chromium is not installed; run tests/clients/install"
    return path


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    text: str


@dataclass
class Dashboard:
    port: int

    @property
    def url(self) -> str:
        return f"http://{LOOPBACK}:{self.port}"

    def send(self, path: str, form: dict[str, str] | None = None, **headers: str) -> Reply:
        """A GET, or with `form` a POST. It follows no redirect, and keeps no cookie."""
        connection = http.client.HTTPConnection(LOOPBACK, self.port)
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        body = None if form is None else urlencode(form)
        connection.request("GET" if form is None else "POST", path, body, named)
        response = connection.getresponse()
        return Reply(response.status, response.headers, response.read().decode())

    def get(self, path: str, **query: str) -> Reply:
        return self.send(f"{path}?{urlencode(query)}")


@contextmanager
def dashboard_of(url: str, *flags: str) -> Iterator[Dashboard]:
    with reserved_port() as port:
        command = [BINARY, "web", "--url", url, "--listen", f"{LOOPBACK}:{port}", *flags]
        process = subprocess.Popen(command)
        try:
            wait_until_listening(process, port)
            yield Dashboard(port)
        finally:
            process.kill()
            process.wait()


def load_demo(server: Server) -> None:
    flags = ["-Xq", "-v", "ON_ERROR_STOP=1", "-o", "/dev/null"]
    subprocess.run(["psql", server.url, *flags, "-f", ROOT / "sql/demo.sql"], check=True)


def add_users(server: Server, *roles: str) -> None:
    """Adds the admin that `server.sql` goes on as, and for each role a user named `the_ROLE`."""
    server.sql(f"CREATE USER jobwire PASSWORD '{PASSWORD}'")
    server.url = server.url.replace("jobwire@", f"jobwire:{PASSWORD}@")
    for role in roles:
        server.sql(f"CREATE USER the_{role} PASSWORD '{PASSWORD}' IN ROLE {role}")


def log_in(page: Page, user: str, password: str = PASSWORD) -> None:
    fill(page, User=user, Password=password)
    press(page, "Log in")


def control(within: Page | Locator, name: str) -> Locator:
    """A button or a link."""
    button = within.get_by_role("button", name=name, exact=True)
    return button.or_(within.get_by_role("link", name=name, exact=True))


def press(within: Page | Locator, name: str) -> None:
    """Presses a button or a link that leads to a page, and waits for that."""
    page = within if isinstance(within, Page) else within.page
    with page.expect_navigation():
        control(within, name).click()


def fill(page: Page, **values: str) -> None:
    for label, value in values.items():
        page.get_by_label(label.replace("_", " "), exact=True).fill(value)


def row(page: Page, text: str) -> Locator:
    return page.get_by_role("row").filter(has_text=text)


def listed_ids(page: Page) -> list[int]:
    keys = page.locator("table.jobs tbody tr").evaluate_all("all => all.map(it => it.dataset.key)")
    return [int(key) for key in keys]


def one(server: Server, sql: str) -> object:
    [(value,)] = server.sql(sql)
    return value
