"""Runs one synchronous test body on each of SQLAlchemy's PostgreSQL drivers."""

import asyncio
import ssl
from collections.abc import Callable

import pytest
from sqlalchemy import URL, Engine, create_engine, make_url
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine

from support_server import Server

each_driver = pytest.mark.parametrize("driver", ["psycopg2", "psycopg", "asyncpg"])


def on_each_driver(test: Callable[[Server, Engine], None]):
    @each_driver
    def run(server, driver):
        with_engine(server.url, driver, lambda engine: test(server, engine))

    return run


def with_engine(address: str, driver: str, body: Callable[[Engine], None], **options) -> None:
    url = make_url(address).set(drivername=f"postgresql+{driver}")
    if driver == "asyncpg":
        asyncio.run(_with_async_engine(url, body, options))
        return
    engine = create_engine(url, **options)
    try:
        body(engine)
    finally:
        engine.dispose()


async def _with_async_engine(url: URL, body: Callable[[Engine], None], options: dict) -> None:
    # This dialect does not know libpq's names for the TLS options.
    if ca_file := url.query.get("sslrootcert"):
        options = {**options, "connect_args": {"ssl": ssl.create_default_context(cafile=ca_file)}}
    engine = create_async_engine(url.set(query={}), **options)
    try:
        await AsyncSession(engine).run_sync(lambda _: body(engine.sync_engine))
    finally:
        await engine.dispose()
