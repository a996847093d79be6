"""asyncpg and its pool: every value is binary, in the types that the server describes."""

import asyncio
import io
import json
from uuid import UUID

import asyncpg
import pytest

from support import DEADLINE_SECONDS
from support_jobs import COLUMNS, JOB, LONG_TAKE, PAYLOAD, RUN_AT, TIMEOUT, column, enqueue

INSERT = "INSERT INTO jobs (type) VALUES ($1)"
# Without a codec, asyncpg passes JSON as text.
RECORD = tuple(json.dumps(value) if value is PAYLOAD else value for value in JOB)
ARRAY_ELEMENTS = {
    "varchar": "é",
    "bool": True,
    "int2": -2,
    "int4": 2**20,
    "int8": 2**40,
    "float8": 1.5,
    "jsonb": '{"a": 1}',
    "uuid": UUID(int=7),
    "timestamptz": RUN_AT,
    "interval": TIMEOUT,
}


@pytest.fixture
async def connection(server):
    connection = await asyncpg.connect(server.url)
    yield connection
    await connection.close()


async def test_job_is_enqueued_taken_and_acked(server, connection):
    # fetchval and fetchrow ask for one row, which leaves the portal suspended at Sync.
    job_id = await connection.fetchval(
        f"INSERT INTO jobs ({COLUMNS}) VALUES ($1, $2, $3, $4, $5, $6) RETURNING id", *RECORD
    )
    taken_id, receipt, *job = await connection.fetchrow(
        f"SELECT id, receipt, {COLUMNS} FROM jobs WHERE queue = $1 LIMIT $2"
        " FOR TAKE WAIT $3 LEASE $4",
        *["default", 1, TIMEOUT, TIMEOUT],
    )
    assert (taken_id, *job) == (job_id, *RECORD)
    assert await connection.fetchval("SELECT ack($1, $2)", receipt, "[1]") is True
    assert server.sql("SELECT status, result FROM jobs") == [("completed", [1])]


async def test_fetchrow_takes_only_the_job_that_it_returns(server, connection):
    enqueue(server, 3)
    await connection.fetchrow("SELECT receipt FROM jobs LIMIT 3 FOR TAKE")
    assert server.sql("SELECT status, losses FROM jobs ORDER BY id") == [
        ("in_flight", 0),
        ("ready", 0),
        ("ready", 0),
    ]


async def test_json_codec_converts_payloads(connection):
    await connection.set_type_codec(
        "jsonb", schema="pg_catalog", encoder=json.dumps, decoder=json.loads
    )
    insert = "INSERT INTO jobs (type, payload) VALUES ('email', $1) RETURNING payload"
    assert await connection.fetchval(insert, PAYLOAD) == PAYLOAD


@pytest.mark.parametrize("element", ARRAY_ELEMENTS)
async def test_array_type_is_introspected(connection, element):
    array = [ARRAY_ELEMENTS[element], None]
    assert await connection.fetchval(f"SELECT $1::{element}[]", array) == array


async def test_arrays_enqueue_take_and_settle(server, connection):
    rows = await connection.fetch(
        "INSERT INTO jobs (type, priority)"
        " SELECT * FROM unnest($1::text[], $2::int[]) RETURNING id",
        ["a", "b", "c"],
        [1, 2, 3],
    )
    take = "SELECT receipt FROM jobs WHERE id = ANY($1) LIMIT 3 FOR TAKE"
    first, *others = [row[0] for row in await connection.fetch(take, [row[0] for row in rows])]
    assert await connection.fetchval("SELECT fail($1, $2)", first, "boom") is True
    assert await connection.fetchval("SELECT ack_all($1)", others) == 2
    assert column(server, "status") == ["retrying", "completed", "completed"]


async def test_executemany_is_all_or_nothing(server, connection):
    with pytest.raises(asyncpg.NotNullViolationError):
        await connection.executemany(INSERT, [["dropped"]] * 2000 + [[None]])
    await connection.executemany(INSERT, [["kept"]] * 2000)
    assert column(server, "type") == ["kept"] * 2000


async def test_copy_loads_and_dumps_jobs(server, connection):
    tag = await connection.copy_records_to_table(
        "jobs", records=[RECORD] * 100, columns=COLUMNS.split(", ")
    )
    assert tag == "COPY 100"
    assert server.sql(f"SELECT {COLUMNS} FROM jobs") == [JOB] * 100

    await connection.copy_to_table(
        "jobs", source=io.BytesIO(b"a\n"), columns=["type"], format="csv"
    )
    dump = io.BytesIO()
    await connection.copy_from_query(
        "SELECT type, status FROM jobs WHERE priority = $1", 0, output=dump, format="csv"
    )
    assert dump.getvalue() == b"a,ready\n"


async def test_listener_gets_the_jobs_that_were_already_waiting(server, connection):
    ids, pushed = enqueue(server, 3), asyncio.Queue()
    await connection.add_listener("jobs:default", lambda *event: pushed.put_nowait(event[-1]))
    for job_id in ids:
        job = json.loads(await asyncio.wait_for(pushed.get(), DEADLINE_SECONDS))
        assert job["id"] == job_id
        await connection.execute("SELECT pg_notify('ack', $1)", job["receipt"])
    assert column(server, "status") == ["completed"] * 3


async def test_only_a_commit_enqueues(server, connection):
    with pytest.raises(KeyError):
        async with connection.transaction():
            await connection.execute(INSERT, "rolled back")
            raise KeyError
    async with connection.transaction(isolation="repeatable_read"):
        with pytest.raises(asyncpg.NotNullViolationError):
            async with connection.transaction():
                await connection.execute(INSERT, None)
        await connection.execute(INSERT, "kept")
        assert column(server, "type") == []
    assert column(server, "type") == ["kept"]


async def test_cursor_reads_in_pages(server, connection):
    ids = enqueue(server, 25)
    async with connection.transaction():
        cursor = connection.cursor("SELECT id FROM jobs ORDER BY id", prefetch=10)
        assert [row["id"] async for row in cursor] == ids


@pytest.mark.parametrize("read_first", [0, 5])
async def test_cursor_skips_rows(server, connection, read_first):
    ids = enqueue(server, 25)
    async with connection.transaction():
        cursor = await connection.cursor("SELECT id FROM jobs ORDER BY id")
        if read_first:
            await cursor.fetch(read_first)
        assert await cursor.forward(10) == 10
        assert [row["id"] for row in await cursor.fetch(25)] == ids[read_first + 10 :]


async def test_pool_resets_a_connection_and_a_lease_survives(server):
    enqueue(server, 1)
    async with asyncpg.create_pool(server.url, min_size=1, max_size=1) as pool:
        async with pool.acquire() as connection:
            pid = connection.get_server_pid()
            receipt = await connection.fetchval("SELECT receipt FROM jobs FOR TAKE")
            await connection.execute("SET jobwire.prefetch = 7; LISTEN jobs")
        assert await pool.fetchval("SELECT pg_backend_pid()") == pid
        assert await pool.fetchval("SHOW jobwire.prefetch") == "1"
        assert await pool.fetch("SELECT * FROM pg_listening_channels()") == []
        assert await pool.fetchval("SELECT ack($1)", receipt) is True
    assert server.sql("SELECT status, losses FROM jobs") == [("completed", 0)]


@pytest.mark.parametrize("fixture", ["server", "secure_server"])
async def test_timeout_cancels_a_waiting_take(request, fixture):
    server = request.getfixturevalue(fixture)
    connection = await asyncpg.connect(server.url)
    take = await connection.prepare(LONG_TAKE)
    with pytest.raises(TimeoutError):
        await take.fetchval(timeout=0.5)
    # This is answered only once the take has ended.
    assert await asyncio.wait_for(connection.fetchval("SELECT 1"), DEADLINE_SECONDS) == 1
    [job_id] = enqueue(server, 1)
    assert await take.fetchval() == job_id
    await connection.close()


async def test_logs_in_by_password_over_tls(secure_server):
    connection = await asyncpg.connect(secure_server.url)
    assert await connection.fetchval("SELECT current_user") == "jobwire"
    await connection.close()


async def test_wrong_password_is_refused(secure_server):
    with pytest.raises(asyncpg.InvalidPasswordError):
        await asyncpg.connect(secure_server.url, password="wrong")
