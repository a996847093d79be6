"""SQLAlchemy's ORM, Core and reflection, on psycopg2, psycopg 3 and asyncpg."""

from datetime import datetime, timedelta

import pytest
from sqlalchemy import (
    BigInteger,
    DateTime,
    FetchedValue,
    MetaData,
    Table,
    delete,
    func,
    inspect,
    select,
    text,
    update,
)
from sqlalchemy.dialects.postgresql import JSONB
from sqlalchemy.exc import DBAPIError, IntegrityError
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

from support_jobs import LONG_TAKE, PAYLOAD, RUN_AT, TIMEOUT, column, enqueue
from support_sqlalchemy import each_driver, on_each_driver, with_engine


class Base(DeclarativeBase):
    pass


class Job(Base):
    __tablename__ = "jobs"

    id: Mapped[int] = mapped_column(BigInteger, primary_key=True)
    queue: Mapped[str] = mapped_column(server_default=FetchedValue())
    type: Mapped[str]
    payload: Mapped[dict] = mapped_column(JSONB, server_default=FetchedValue())
    priority: Mapped[int] = mapped_column(server_default=FetchedValue())
    status: Mapped[str] = mapped_column(server_default=FetchedValue())
    run_at: Mapped[datetime] = mapped_column(DateTime(True), server_default=FetchedValue())
    timeout: Mapped[timedelta | None]
    receipt: Mapped[str | None]


def email(**fields):
    return Job(type="email", payload=PAYLOAD, run_at=RUN_AT, timeout=TIMEOUT, **fields)


@on_each_driver
def test_object_is_enqueued_taken_and_acked(server, engine):
    with Session(engine) as session, session.begin():
        session.add(email())
    with Session(engine) as session, session.begin():
        take = select(Job).where(Job.queue.in_(["default", "b"])).limit(5).suffix_with("FOR TAKE")
        job = session.scalars(take).one()
        assert (job.payload, job.run_at, job.timeout) == (PAYLOAD, RUN_AT, TIMEOUT)
        assert job.status == "in_flight"
        assert session.scalar(select(func.ack(job.receipt))) is True
    assert column(server, "status") == ["completed"]


@on_each_driver
def test_many_objects_each_get_their_own_id(server, engine):
    jobs = [email(priority=n) for n in range(50)]
    with Session(engine) as session, session.begin():
        session.add_all(jobs)
        session.flush()
        flushed = [(job.id, job.priority, job.status) for job in jobs]
    assert server.sql("SELECT id, priority, status FROM jobs ORDER BY priority") == flushed


@on_each_driver
def test_objects_are_queried_edited_and_deleted(server, engine):
    first, second, third, _ = enqueue(server, 4)
    with Session(engine) as session, session.begin():
        session.get(Job, first).payload = {"user": 7}
        session.delete(session.get(Job, second))
        session.execute(update(Job).where(Job.id == third).values(status="cancelled"))
        assert session.execute(delete(Job).where(Job.id > third)).rowcount == 1
        for condition in Job.payload["user"].as_integer() == 7, Job.payload.contains({"user": 7}):
            assert session.scalars(select(Job.id).where(condition)).all() == [first]
    assert column(server, "status") == ["ready", "cancelled"]


@on_each_driver
def test_rollback_and_savepoint_recover_from_errors(server, engine):
    with Session(engine) as session:
        session.add(Job(type="rolled back"))
        session.flush()
        session.rollback()
        with pytest.raises(IntegrityError), session.begin_nested():
            session.add(Job(type=None))
        session.add(Job(type="kept"))
        session.commit()
    assert column(server, "type") == ["kept"]


@on_each_driver
def test_results_stream_in_pages(server, engine):
    ids = enqueue(server, 25)
    with Session(engine) as session:
        jobs = session.scalars(select(Job).order_by(Job.id).execution_options(yield_per=10))
        assert [job.id for job in jobs] == ids


@on_each_driver
def test_pool_rolls_back_a_returned_connection(server, engine):
    with engine.connect().execution_options(isolation_level="REPEATABLE READ") as connection:
        pid = connection.scalar(select(func.pg_backend_pid()))
        assert connection.get_isolation_level() == "REPEATABLE READ"
        connection.execute(text("INSERT INTO jobs (type) VALUES ('dropped')"))
    with engine.connect() as connection:
        assert connection.scalar(select(func.pg_backend_pid())) == pid
        assert connection.get_isolation_level() == "READ COMMITTED"
        assert connection.scalar(select(func.count(Job.id))) == 0


@each_driver
def test_pre_ping_replaces_a_dead_connection(server, driver):
    def enqueue_around_a_restart(engine):
        for name in "first", "after a ping", "after a restart":
            if name == "after a restart":
                server.restart()
            with Session(engine) as session, session.begin():
                session.add(Job(type=name))

    with_engine(server.url, driver, enqueue_around_a_restart, pool_pre_ping=True)
    assert column(server, "type") == ["first", "after a ping", "after a restart"]


@on_each_driver
def test_statement_timeout_ends_a_take(server, engine):
    with engine.connect() as connection:
        connection.execute(text("SET LOCAL statement_timeout = 200"))
        with pytest.raises(DBAPIError, match="statement timeout"):
            connection.execute(text(LONG_TAKE))
        connection.rollback()
        assert connection.scalar(text("SHOW statement_timeout")) == "0"


@on_each_driver
def test_inspector_describes_the_schema(server, engine):
    inspector = inspect(engine)
    assert inspector.default_schema_name == "public"
    assert "public" in inspector.get_schema_names()
    assert "jobs" in inspector.get_table_names()
    assert "failed_jobs" in inspector.get_view_names()
    assert "retrying" in inspector.get_view_definition("failed_jobs")
    assert not inspector.has_table("users")
    assert inspector.get_pk_constraint("jobs")["constrained_columns"] == ["id"]
    assert inspector.get_foreign_keys("jobs") == []
    columns = {
        each["name"]: (each["type"].compile(engine.dialect), each["nullable"])
        for each in inspector.get_columns("jobs")
    }
    assert columns["id"] == ("BIGINT", False)
    assert columns["payload"] == ("JSONB", False)
    assert columns["timeout"] == ("INTERVAL", True)
    assert columns["run_at"] == ("TIMESTAMP WITH TIME ZONE", False)


@on_each_driver
def test_inspector_lists_the_checks_that_errors_name(server, engine):
    checks = {
        each["name"]: each["sqltext"] for each in inspect(engine).get_check_constraints("jobs")
    }
    assert checks["jobs_max_attempts_check"] == "max_attempts >= 1"


@on_each_driver
def test_every_reflected_relation_has_the_columns_that_it_returns(server, engine):
    metadata = MetaData()
    metadata.reflect(engine, views=True)
    assert {"jobs", "job_errors", "queue_stats", "workers", "failed_jobs"} <= set(metadata.tables)
    with engine.connect() as connection:
        for name, table in metadata.tables.items():
            returned = connection.execute(text(f"SELECT * FROM {name}")).keys()
            assert table.columns.keys() == list(returned)


@on_each_driver
def test_reflected_table_enqueues(server, engine):
    jobs = Table("jobs", MetaData(), autoload_with=engine)
    with engine.begin() as connection:
        one = connection.execute(jobs.insert().values(type="one", payload=PAYLOAD))
        many = connection.scalars(
            jobs.insert().returning(jobs.c.id, sort_by_parameter_order=True),
            [{"type": "many", "payload": PAYLOAD}] * 3,
        )
        ids = [one.inserted_primary_key.id, *many]
    assert server.sql("SELECT id, payload FROM jobs ORDER BY id") == [(n, PAYLOAD) for n in ids]


@each_driver
def test_logs_in_by_password_over_tls(secure_server, driver):
    def check_user(engine):
        with engine.connect() as connection:
            assert connection.scalar(select(func.current_user())) == "jobwire"

    with_engine(secure_server.url + "&channel_binding=require", driver, check_user)
