"""Jobs that the Python drivers' tests share, set up and read back on another connection."""

from datetime import UTC, datetime, timedelta

from support import DEADLINE_SECONDS, wait_until
from support_server import Server

# A value of each type that a producer sends, with characters that need escaping.
PAYLOAD = {"to": 'Zoë "Z" O\'Neil \\ 🙂', "ids": [1, 2**60]}
RUN_AT = datetime(2020, 1, 2, 3, 4, 5, 678901, UTC)
TIMEOUT = timedelta(minutes=5, microseconds=7)
COLUMNS = "type, payload, priority, run_at, timeout, backoff_exponent"
JOB = ("email", PAYLOAD, -3, RUN_AT, TIMEOUT, 1.5)

# Outlasts the tests' deadline, yet frees a thread that no cancel request reaches.
LONG_TAKE = f"SELECT id FROM jobs FOR TAKE WAIT {2 * DEADLINE_SECONDS}"


def enqueue(server: Server, count: int) -> list[int]:
    rows = server.sql(
        "INSERT INTO jobs (type) SELECT 'email' FROM generate_series(1, %s::int) RETURNING id",
        [count],
    )
    return [job_id for (job_id,) in rows]


def column(server: Server, expression: str) -> list:
    """The expression's value for each job, oldest first."""
    return [value for (value,) in server.sql(f"SELECT {expression} FROM jobs ORDER BY id")]


def wait_until_a_take_waits(server: Server) -> None:
    wait_until(lambda: server.sql("SELECT pid FROM workers"), "a take is waiting")
