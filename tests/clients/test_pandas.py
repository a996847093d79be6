"""pandas, through SQLAlchemy on each driver."""

import pandas as pd
from sqlalchemy import text
from sqlalchemy.dialects.postgresql import JSONB

from support_jobs import PAYLOAD, RUN_AT, column, enqueue
from support_sqlalchemy import each_driver, on_each_driver, with_engine


@on_each_driver
def test_read_sql_runs_a_query(server, engine):
    enqueue(server, 3)
    frame = pd.read_sql("SELECT queue, status, count(*) FROM jobs GROUP BY 1, 2", engine)
    assert frame.to_dict("records") == [{"queue": "default", "status": "ready", "count": 3}]


@on_each_driver
def test_read_sql_binds_parameters_and_reads_chunks(server, engine):
    ids = enqueue(server, 6)
    query = text("SELECT id FROM jobs WHERE id > :after ORDER BY id")
    with engine.connect() as connection:
        chunks = pd.read_sql(query, connection, params={"after": ids[0]}, chunksize=3)
        assert [list(chunk["id"]) for chunk in chunks] == [ids[1:4], ids[4:]]


@on_each_driver
def test_read_sql_reads_a_table_with_its_types(server, engine):
    ids = enqueue(server, 3)
    frame = pd.read_sql("jobs", engine)
    assert sorted(frame["id"]) == ids
    assert list(frame["payload"]) == [{}] * 3
    assert frame["priority"].dtype == "int64"
    assert sorted(frame["run_at"]) == sorted(column(server, "run_at"))


@on_each_driver
def test_to_sql_appends_jobs(server, engine):
    rows = [("email", PAYLOAD, n, RUN_AT, "account:1" if n % 2 else None) for n in range(20)]
    frame = pd.DataFrame(rows, columns=["type", "payload", "priority", "run_at", "strand"])
    for method in None, "multi":
        frame.to_sql(
            "jobs", engine, if_exists="append", index=False, dtype={"payload": JSONB}, method=method
        )
    assert server.sql(f"SELECT {', '.join(frame.columns)} FROM jobs ORDER BY id") == rows * 2


@each_driver
def test_reads_by_password_over_tls(secure_server, driver):
    def check_jobs(engine):
        assert list(pd.read_sql("jobs", engine)["id"]) == ids

    ids = enqueue(secure_server, 1)
    with_engine(secure_server.url, driver, check_jobs)
