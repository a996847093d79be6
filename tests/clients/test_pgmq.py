"""The schema `pgmq`, beside PGMQ's own functions in a real PostgreSQL, and as rows of `jobs`."""

import json
import random
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from importlib.resources import files
from operator import itemgetter

import psycopg
import pytest

from support import DEADLINE_SECONDS, wait_until
from support_dashboard import PASSWORD, add_users, one
from support_postgres import running_postgres

# The tests hide a message for an hour or not at all, so this tells those apart on any machine.
SLACK = timedelta(minutes=20)
LATER = "now() + interval '1 hour'"
INTEGER, BIGINT = (psycopg.postgres.types[name].oid for name in ["int4", "int8"])
ID_COLUMNS = {"msg_id", "send", "send_batch", "delete", "archive"}


def answer(connection, sql, params):
    """The columns and the rows, or an SQLSTATE, with the message if PGMQ itself wrote that."""
    try:
        cursor = connection.execute(sql, params)
    except psycopg.Error as error:
        is_own = error.sqlstate == "P0001"
        return error.sqlstate, error.diag.message_primary if is_own else None
    columns = [(column.name, column.type_code) for column in cursor.description or []]
    rows = cursor.fetchall() if columns else []
    # PGMQ chooses messages by id, but returns them in the order of its query plan.
    is_unordered = sql.startswith("SELECT * ") and ("read_ct", INTEGER) in columns
    return columns, sorted(rows, key=itemgetter(0)) if is_unordered else rows


class Pair:
    """Says the same to both servers. In a statement, `@1` is the first id that they gave."""

    def __init__(self, ours, theirs):
        self.ours, self.theirs = ours, theirs
        self.ids, self.differences = {}, []

    def say(self, sql, params=None):
        ours, theirs = (
            answer(
                connection, re.sub(r"@(\d+)", lambda n, ids=ids: ids[int(n[1]) - 1], sql), params
            )
            for connection, ids in [
                (self.ours, [str(id) for id in self.ids]),
                (self.theirs, [str(id) for id in self.ids.values()]),
            ]
        )
        if not self._agree(ours, theirs):
            self.differences.append(f"{sql}\n  PGMQ:    {theirs}\n  jobwire: {ours}")

    def check(self, script=""):
        """Each line is a statement, or a call whose every column is wanted."""
        for line in filter(None, map(str.strip, script.splitlines())):
            self.say(line if line[0].isupper() else f"SELECT * FROM pgmq.{line}")
        if self.differences:
            pytest.fail("\n".join(self.differences), pytrace=False)

    def _agree(self, ours, theirs):
        if isinstance(ours[0], str) or isinstance(theirs[0], str):
            return ours == theirs
        is_alike = [
            self._is_alike(column, *values)
            for rows in zip(ours[1], theirs[1], strict=False)
            for column, *values in zip(theirs[0], *rows, strict=False)
        ]
        return ours[0] == theirs[0] and len(ours[1]) == len(theirs[1]) and all(is_alike)

    def _is_alike(self, column, ours, theirs):
        name, kind = column
        if ours is None or theirs is None:
            return ours is theirs
        if name in ID_COLUMNS and kind == BIGINT:
            return self.ids.setdefault(ours, theirs) == theirs
        if isinstance(theirs, datetime):
            return abs(ours - theirs) < SLACK
        if name.endswith("_age_sec"):
            return 0 <= ours < SLACK.total_seconds()
        return ours == theirs


# Starting PostgreSQL takes longer than most of these tests do.
@pytest.fixture(scope="module")
def postgres():
    with running_postgres() as postgres:
        yield postgres


@pytest.fixture
def pair(server, postgres):
    """Both have an empty queue `q`."""
    postgres.sql("DROP SCHEMA IF EXISTS pgmq CASCADE")
    postgres.sql((files("pgmq") / "sql/pgmq.sql").read_text())
    with (
        psycopg.connect(server.url, autocommit=True) as ours,
        psycopg.connect(postgres.url, autocommit=True) as theirs,
    ):
        pair = Pair(ours, theirs)
        pair.check("create('q')")
        yield pair


SCRIPTS = {
    "queues": f"""
        create('q')
        create_non_partitioned('plain')
        create_unlogged('unlogged')
        create('with-dash and space')
        create('Mixed')
        create('{"n" * 47}')
        validate_queue_name('{"é" * 47}')
        validate_queue_name('{"é" * 48}')
        validate_queue_name(NULL)
        list_queues()
        metrics_all()
        send('MIXED', '1')
        read('mixed', 0, 1)
        metrics('mIxEd')
        drop_queue('Mixed')
        drop_queue('plain')
        drop_queue('plain')
        drop_queue('unlogged', false)
        drop_queue('unlogged', false)
        SELECT queue_name FROM pgmq.list_queues() ORDER BY 1
    """,
    "a queue made again": """
        send_batch('q', '{1,2,3}'::jsonb[])
        read('q', 3600, 1)
        bind_topic('#', 'q')
        drop_queue('q')
        create('q')
        metrics('q')
        list_topic_bindings()
        read('q', 0, 9)
        delete('q', @1)
    """,
    "bodies and headers": r"""
        send('q', '{"b":1,"a":[1.50,1e2,  null],"b":2}', '{"z":1,"aa":{"k":"é\n"}}'::jsonb)
        send('q', '"text"', '[1]'::jsonb)
        send('q', 'null', 'null'::jsonb)
        send('q', NULL, NULL::jsonb)
        send('q', '{}', '{}'::jsonb)
        send('q', '1', '{"encoding": "base64"}'::jsonb)
        send('q', '{"headers": {"task": ""}}')
        send('q', '{"headers": {"task": 7}}')
        send('q', jsonb_build_object('headers', jsonb_build_object('task', repeat('t', 999))))
        send('q', to_jsonb(repeat('x', 200000)))
        send_batch('q', ARRAY['1', NULL]::jsonb[], ARRAY[NULL, '{"a": 1}']::jsonb[])
        send('q', '{')
        SELECT msg_id, md5(message::text), headers::text FROM pgmq.read('q', 0, 99)
        SELECT message IS NULL, headers IS NULL, message->>'b' FROM pgmq.pop('q', 99)
    """,
    "large headers": """
        send('q', '1', jsonb_build_object('argsrepr', repeat('x', 20000)))
        SELECT length(headers::text) FROM pgmq.pop('q')
    """,
    "visibility": f"""
        send_batch('q', '{{1,2,3,4,5}}'::jsonb[])
        read('q', 3600, 2)
        read('q', 0, 1)
        read('q', -5, 1)
        read('q', 3600, 0)
        set_vt('q', @1, 0)
        set_vt('q', @3, 3600)
        set_vt('q', @4, {LATER})
        metrics('q')
        read('q', 3600, 9)
        set_vt('q', ARRAY[@2, @2, 999, NULL], 7200)
        set_vt('q', @4, now() - interval '1 day')
        set_vt('q', @2, -5)
        set_vt('q', 999, 0)
        set_vt('q', '{{}}'::bigint[], 0)
        read('q', 0, NULL)
        pop('q')
        pop('q', 0)
        pop('q', NULL)
        metrics('q')
    """,
    "order by id": """
        send('q', '1', 3600)
        send('q', '2')
        send('q', '3', now() - interval '1 day')
        send('q', '4', -3600)
        set_vt('q', @1, 0)
        read('q', 0, 1)
        read('q', 0, 2)
        read('q', 0, 9)
    """,
    "conditions": """
        send('q', '{"a": 1, "b": [1, 2]}')
        send('q', '{"a": 2}')
        send('q', '[1, 2]')
        send('q', NULL)
        send('q', '{"a": 2.0}')
        read('q', 0, 9, '{"a": 2}')
        read('q', 0, 9, '{"b": [2]}')
        read('q', 0, 9, '[2]')
        read('q', 0, 9, '{ }')
        read('q', 0, 9, NULL)
        read('q', 0, 9, 'null')
        read('q', 3600, 1, '{"a": 2}')
        read_with_poll('q', 3600, 9, 60, 10, '{"a": 2}')
        read_with_poll('q', 3600, 9, 1, 10, '{"a": 2}')
        read_with_poll('q', 3600, 9, 0)
        read_with_poll('q', 3600, 9)
        read_with_poll('q', 3600, 9, 1)
    """,
    "endings": """
        send_batch('q', '{1,2,3,4,5,6,7,8,9}'::jsonb[])
        read('q', 3600, 2)
        delete('q', @1)
        delete('q', @1)
        archive('q', @1)
        archive('q', @2)
        delete('q', @2)
        set_vt('q', @2, 0)
        delete('q', @3)
        archive('q', @4)
        delete('q', ARRAY[@4, @5, @5, NULL, -1, 0])
        archive('q', ARRAY[@5, @6, 9223372036854775807])
        delete('q', NULL::bigint)
        delete('q', NULL::bigint[])
        archive('q', '{}'::bigint[])
        read('q', 3600, 1)
        set_vt('q', @8, 3600)
        metrics('q')
        purge_queue('q')
        purge_queue('q')
        metrics('q')
    """,
    "topics": """
        create('r')
        bind_topic('logs.*', 'q')
        bind_topic('logs.*', 'q')
        bind_topic('logs.#', 'q')
        bind_topic('#.error', 'r')
        bind_topic('lo*.a-b_c', 'r')
        bind_topic('a', 'R')
        bind_topic('a', 'missing')
        list_topic_bindings()
        list_topic_bindings('r')
        list_topic_bindings('R')
        list_topic_bindings(NULL)
        test_routing('logs')
        test_routing('logs.error')
        test_routing('logs.a-b_c')
        test_routing('logs.db.error')
        send_topic('logs.error', '1')
        send_topic('nobody', '2')
        send_topic('logs.x', '3', 3600)
        send_topic('logs.x', '4', '{"h": 1}', 0)
        send_topic('logs.x', NULL)
        send_topic('logs.x', '5', -1)
        send_batch_topic('logs.error', '{6,7}'::jsonb[])
        send_batch_topic('nobody', '{6,7}'::jsonb[])
        send_batch_topic('nobody', '{}'::jsonb[])
        unbind_topic('logs.#', 'Q')
        unbind_topic('logs.#', 'q')
        unbind_topic('logs.#', 'q')
        unbind_topic('..', 'missing')
        pop('q', 9)
        pop('r', 9)
        metrics_all()
    """,
    "calls within queries": """
        SELECT pgmq.create('r')
        SELECT pgmq.send('q', '1')
        SELECT pgmq.send('q', to_jsonb(n)) FROM generate_series(2, 7) n
        SELECT pgmq.send_batch('q', ARRAY['8', '9']::jsonb[])
        SELECT msg_id FROM pgmq.send('q', '10') AS msg_id
        SELECT msg_id FROM pgmq.send_batch('q', '{11}'::jsonb[]) AS sent (msg_id)
        SELECT count(*), max(read_ct) FROM pgmq.read('q', 0, 3)
        SELECT m.message FROM pgmq.read('q', 0, 3) m WHERE m.message <> '2' ORDER BY msg_id DESC
        SELECT pgmq.delete('q', msg_id) FROM pgmq.read('q', 3600, 2)
        SELECT pgmq.archive('q', msg_id), message FROM pgmq.read('q', 3600, 1)
        SELECT pgmq.send('r', message) FROM pgmq.pop('q', 2)
        WITH got AS (SELECT * FROM pgmq.read('q', 0, 2)) SELECT message, read_ct FROM got
        SELECT pgmq.delete('q', ARRAY[@6, @7])
        SELECT EXISTS (SELECT 1 FROM pgmq.list_queues() WHERE queue_name = 'r')
        SELECT queue_length FROM pgmq.metrics((SELECT 'q'))
        SELECT (pgmq.metrics('q')).queue_length
        SELECT count(*) FROM pg_namespace WHERE nspname = 'pgmq'
        SELECT pgmq.purge_queue('q') AS gone
        SELECT pgmq.drop_queue(queue_name) FROM pgmq.list_queues()
        list_queues()
    """,
    "rollbacks": """
        send_batch('q', '{1,2,3,4}'::jsonb[])
        BEGIN
        read('q', 3600, 1)
        pop('q')
        delete('q', @3)
        set_vt('q', @4, 3600)
        read('q', 0, 9)
        create('r')
        bind_topic('#', 'r')
        send_topic('a', '5')
        ROLLBACK
        list_queues()
        list_topic_bindings()
        read('q', 0, 9)
        BEGIN
        purge_queue('q')
        drop_queue('q')
        read('q', 0, 9)
        ROLLBACK
        read('q', 0, 9)
        SELECT pgmq.delete(name, @1) FROM unnest(ARRAY['q', 'missing']) name
        BEGIN
        read('q', 3600, 1)
        SAVEPOINT s
        pop('q', 2)
        ROLLBACK TO s
        COMMIT
        read('q', 0, 9)
    """,
    "commits": """
        send_batch('q', '{1,2,3,4}'::jsonb[])
        BEGIN
        read('q', 3600, 2)
        delete('q', @1)
        delete('q', @1)
        set_vt('q', @2, 0)
        archive('q', @3)
        COMMIT
        read('q', 0, 9)
        BEGIN
        create('r')
        send('r', '5')
        send('r', '6')
        send('r', '7')
        delete('r', @5)
        set_vt('r', @6, 3600)
        SELECT queue_length, total_messages FROM pgmq.metrics('r')
        COMMIT
        read('r', 0, 9)
        BEGIN
        send('q', '8')
        drop_queue('q')
        create('q')
        send('q', '9')
        COMMIT
        metrics_all()
        read('q', 0, 9)
    """,
    "bad arguments": """
        send('q', '1')
        read('q', 0, -1)
        pop('q', -1)
        set_vt('q', @1, NULL::int)
        set_vt('q', @1, NULL::timestamptz)
        send('q', '1', NULL::int)
        send_batch('q', NULL::jsonb[])
        send_batch('q', '{}'::jsonb[])
        send_batch('q', '{1,2}'::jsonb[], '{1}'::jsonb[])
        send_batch('q', '{1,2}'::jsonb[], '{}'::jsonb[])
        send('q')
        send('q', 1)
        send('q', '1'::text)
        send('q', '1', 1::bigint)
        read('q', 0)
        read('q', vt => 0, quantity => 1)
        read('q', 0, 1, vt => 0)
        read(queue_name => 'q', 0, 1)
        delete('q', '1')
        set_vt('q', @1, '0')
        no_such_function('q')
        read('q', 0, 9)
    """,
    "untyped literals": """
        send('q', '1', '{"a": 1}')
        send('q', '1', '{"a": 1}', 0)
        send('q', '1', NULL, 0)
        send('q', '1', 5::smallint)
        send_batch('q', '{1,2}')
        send_batch('q', '{1,2}', '{3,4}', 0)
        SELECT msg_id FROM pgmq.read('q', '0', '1')
        SELECT msg_id FROM pgmq.read('q'::varchar, qty := 1, vt := 0)
    """,
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_script_gets_the_same_answers(pair, name):
    pair.check(SCRIPTS[name])


# Functions of PGMQ's that jobwire refuses, and those that only PGMQ itself calls.
LACKED = "grouped|fifo|notify|^(create_partitioned|detach|convert|format|acquire|_)"
SAMPLES = {
    "queue_name text": "'q'",
    "routing_key text": "'a.b'",
    "pattern text": "'a.*'",
    "msg jsonb": """'{"a": 1}'""",
    "msgs jsonb[]": "'{1,2}'",
    "headers jsonb": """'{"h": 1}'""",
    "headers jsonb[]": """ARRAY['{"h": 1}', NULL]""",
    "conditional jsonb": """'{"a": 1}'""",
    "delay integer": "3600",
    "delay timestamp with time zone": f"({LATER})",
    "vt integer": "3600",
    "vt timestamp with time zone": f"({LATER})",
    "msg_id bigint": "@last",
    "msg_ids bigint[]": "ARRAY[@last]",
    "qty integer": "2",
    "max_poll_seconds integer": "60",
    "poll_interval_ms integer": "10",
    "partitioned boolean": "false",
}


def overloads(postgres):
    """From PGMQ's catalog: a name, its parameters, and how many of them have defaults."""
    return [
        (name, parameters.split(", ") if parameters else [], defaults)
        for name, parameters, defaults in postgres.sql(
            "SELECT proname, pg_get_function_identity_arguments(oid), pronargdefaults FROM pg_proc"
            " WHERE pronamespace = 'pgmq'::regnamespace AND proname !~ %s ORDER BY oid",
            [LACKED],
        )
    ]


def call(name, parameters, is_named=False, **values):
    arguments = []
    for parameter in reversed(parameters) if is_named else parameters:
        label, kind = parameter.split(" ", 1)
        value = f"{values.get(label, SAMPLES[parameter])}::{kind}"
        arguments.append(f"{label} => {value}" if is_named else value)
    return f"SELECT * FROM pgmq.{name}({', '.join(arguments)})"


@pytest.mark.parametrize("is_named", [False, True])
def test_every_overload(pair, postgres, is_named):
    every = overloads(postgres)
    assert len(every) > 40
    for name, parameters, defaults in every:
        for count in range(len(parameters) - defaults, len(parameters) + 1):
            pair.check("""create('q')\n bind_topic('a.*', 'q')\n send('q', '{"a": 1}')""")
            sql = call(name, parameters[:count], is_named)
            pair.say(sql.replace("@last", f"@{len(pair.ids)}"))
            pair.check("metrics('q')\n pop('q', 9)\n list_topic_bindings()")


@pytest.mark.parametrize("queue", ["'missing'", "NULL", "'a;b'", "'a--b'", "'a$'", "'a''b'"])
def test_every_overload_with_a_bad_queue(pair, postgres, queue):
    for name, parameters, _ in overloads(postgres):
        if "queue_name text" in parameters and not (queue == "'missing'" and "create" in name):
            pair.say(call(name, parameters, queue_name=queue).replace("@last", "1"))
    pair.check("list_queues()")


def test_keys_and_patterns_are_checked_alike(pair):
    texts = [None, "", "a", "a.b-c_D9", ".a", "a.", "a..b", "a b", "é", "a\n", "*", "#", "a.*.#"]
    for text in [*texts, "**", "a##", "*#", "#*", "a" * 255, "a" * 256]:
        for function in ["validate_routing_key", "validate_topic_pattern", "test_routing"]:
            pair.say(f"SELECT * FROM pgmq.{function}(%s)", [text])
        pair.say("SELECT pgmq.send_topic(%s, '1')", [text])
        pair.say("SELECT pgmq.bind_topic(%s, 'q')", [text])
        pair.say("SELECT pgmq.unbind_topic(%s, 'q')", [text])
    pair.check()


@pytest.mark.parametrize("seed", range(4))
def test_a_random_conversation(pair, seed):
    pick = random.Random(seed).choice
    pair.check("bind_topic('a.#', 'q')\n send('q', '0')")
    for _ in range(250):
        recent = range(max(1, len(pair.ids) - 7), len(pair.ids) + 1)
        id, other, span, count = pick(recent), pick(recent), pick([0, 0, 3600]), pick([1, 2, 5])
        body = json.dumps({"k": pick([1, 2])})
        calls = [
            *[f"send('q', '{body}', {span})"] * 3,
            f"send_batch('q', ARRAY['{body}', '7']::jsonb[], '{{8,9}}'::jsonb[])",
            f"send_topic('{pick(['a', 'a.b', 'a.b.c', 'b'])}', '{body}')",
            *[f"read('q', {span}, {count})"] * 3,
            f"read('q', {span}, {count}, '{body}')",
            *[f"set_vt('q', @{id}, {span})"] * 3,
            f"pop('q', {count})",
            f"{pick(['delete', 'archive'])}('q', @{id})",
            f"{pick(['delete', 'archive'])}('q', ARRAY[@{id}, @{other}]) ORDER BY 1",
            pick(["metrics('q')"] * 9 + ["purge_queue('q')"]),
        ]
        chosen = pick(calls)
        # PGMQ's count of messages sent includes those rolled back.
        is_undone = pick(range(6)) == 0 and not chosen.startswith(("send", "metrics"))
        pair.check(f"BEGIN\n {chosen}\n ROLLBACK" if is_undone else chosen)


@pytest.mark.parametrize("call", ["delete('q', {})", "archive('q', {})", "set_vt('q', {}, 3600)"])
def test_an_open_transaction_keeps_rivals_from_its_message(server, postgres, pair, call):
    pair.check("send_batch('q', '{1,2}'::jsonb[])")
    ours, theirs = next(iter(pair.ids.items()))
    with psycopg.connect(server.url) as our_rival, psycopg.connect(postgres.url) as their_rival:
        our_rival.execute(f"SELECT * FROM pgmq.{call.format(ours)}")
        their_rival.execute(f"SELECT * FROM pgmq.{call.format(theirs)}")
        pair.check("read('q', 0, 9)\n SET lock_timeout = 50\n delete('q', @1)\n RESET lock_timeout")
    pair.check("read('q', 0, 9)\n delete('q', @1)")


@pytest.fixture
def queue(server):
    server.sql("CREATE EXTENSION IF NOT EXISTS pgmq")
    server.sql("SELECT pgmq.create('q')")


def sqlstate(url, sql):
    with psycopg.connect(url, autocommit=True) as connection, pytest.raises(psycopg.Error) as error:
        connection.execute(sql)
    return error.value.sqlstate


def test_a_message_is_a_job(server, queue):
    task = {"body": "W10=", "headers": {"task": "shop.add"}}
    server.sql("""SELECT pgmq.send('q', %s, '{"trace": 7}'::jsonb)""", [json.dumps(task)])
    server.sql("SELECT pgmq.send('q', '[1]', 3600)")
    assert server.sql("SELECT queue, type, payload, meta, status FROM jobs ORDER BY id") == [
        ("q", "shop.add", task, {"trace": 7}, "ready"),
        ("q", "message", [1], None, "scheduled"),
    ]


def test_a_name_may_be_longer_than_pgmq_allows(server):
    name = "n" * 200
    server.sql("SELECT pgmq.create(%s)", [name])
    server.sql("SELECT pgmq.send(%s, '1')", [name])
    assert server.sql("SELECT message FROM pgmq.pop(%s)", [name]) == [(1,)]


def test_a_job_is_a_message(server, queue):
    insert = "INSERT INTO jobs (queue, type, payload, meta) VALUES ('q', 't', '1', %s) RETURNING id"
    [(id,)] = server.sql(insert, ['{"h": 2}'])
    assert server.sql("SELECT msg_id, message, headers FROM pgmq.pop('q')") == [(id, 1, {"h": 2})]


def test_a_message_that_leaves_its_queue_is_a_finished_job(server, queue):
    ids = [id for (id,) in server.sql("SELECT pgmq.send_batch('q', '{1,2,3,4,5}'::jsonb[])")]
    server.sql("SELECT pgmq.delete('q', msg_id) FROM pgmq.read('q', 3600, 1)")
    server.sql("SELECT * FROM pgmq.pop('q')")
    server.sql("SELECT pgmq.archive('q', %s)", [ids[2]])
    server.sql("SELECT pgmq.delete('q', %s)", [ids[3]])
    server.sql("SELECT pgmq.purge_queue('q')")
    server.sql("SELECT pgmq.send('q', '6')")
    server.sql("SELECT pgmq.drop_queue('q')")
    statuses = [status for (status,) in server.sql("SELECT status FROM jobs ORDER BY id")]
    assert statuses == ["completed"] * 3 + ["cancelled"] * 3


def test_a_visibility_timeout_that_ends_costs_nothing(server, queue):
    server.sql("SELECT pgmq.send_batch('q', '{1,2}'::jsonb[])")
    for reads in [1, 2]:
        assert server.sql("SELECT message, read_ct FROM pgmq.read('q', 1, 1)") == [(1, reads)]
        ready = "SELECT count(*) FROM jobs WHERE status = 'ready'"
        wait_until(lambda ready=ready: one(server, ready) == 2, "the message is back")
    assert server.sql("SELECT attempts, losses FROM jobs") == [(0, 0), (0, 0)]
    assert server.sql("SELECT message FROM pgmq.pop('q', 2)") == [(1,), (2,)]


def test_a_send_wakes_a_reader_that_would_not_poll_again(server, queue):
    read = "SELECT message FROM pgmq.read_with_poll('q', 3600, 5, 3600, 3600000)"
    active = "SELECT count(*) FROM pg_stat_activity WHERE state = 'active' AND query = %s"
    threads = ThreadPoolExecutor()
    reader = threads.submit(server.sql, read)
    # If this test fails, the reader ends only with the server.
    threads.shutdown(wait=False)
    wait_until(lambda: server.sql(active, [read]) == [(1,)], "the reader waits")
    server.sql("SELECT pgmq.send('q', '7')")
    assert reader.result(DEADLINE_SECONDS) == [(7,)]


def test_only_one_of_many_deletes_is_true(server, queue):
    ids = server.sql("SELECT pgmq.send('q', '1') FROM generate_series(1, 100)")

    def delete_all(_):
        with psycopg.connect(server.url, autocommit=True) as connection:
            delete = "SELECT pgmq.delete('q', %s)"
            return sum(connection.execute(delete, id).fetchone()[0] for id in ids)

    with ThreadPoolExecutor(4) as threads:
        assert sum(threads.map(delete_all, range(4))) == len(ids)


def test_a_transaction_cannot_read_what_it_has_sent(server, queue):
    with psycopg.connect(server.url) as connection:
        connection.execute("SELECT pgmq.send('q', '1')")
        assert connection.execute("SELECT message FROM pgmq.pop('q')").fetchall() == []
    assert server.sql("SELECT message FROM pgmq.pop('q')") == [(1,)]


def test_explain_calls_nothing(server, queue):
    server.sql("SELECT pgmq.send('q', '1')")
    server.sql("EXPLAIN SELECT * FROM pgmq.pop('q')")
    server.sql("EXPLAIN SELECT pgmq.purge_queue('q')")
    assert server.sql("SELECT status FROM jobs") == [("ready",)]


def test_a_function_with_several_columns_gives_a_record_in_the_select_list(server, queue):
    id = one(server, "SELECT pgmq.send('q', '7')")
    with psycopg.connect(server.url) as connection:
        record = connection.execute("SELECT pgmq.pop('q')").pgresult.get_value(0, 0).decode()
    assert re.fullmatch(rf'\({id},0,"[^"]+",,"[^"]+",7,\)', record)


def test_the_catalog_shows_the_extension(server, queue):
    version = (files("pgmq") / "sql/VERSION").read_text().strip()
    assert one(server, "SELECT extversion FROM pg_extension WHERE extname = 'pgmq'") == version


def test_a_pause_holds_messages_back(server, queue):
    server.sql("SELECT pgmq.send('q', '1')")
    server.sql("UPDATE queues SET paused = true WHERE name = 'q'")
    assert server.sql("SELECT message FROM pgmq.pop('q')") == []
    server.sql("UPDATE queues SET paused = false WHERE name = 'q'")
    assert server.sql("SELECT message FROM pgmq.pop('q')") == [(1,)]


def test_all_of_it_survives_a_crash(server, queue):
    server.sql("SELECT pgmq.bind_topic('a.*', 'q')")
    server.sql("SELECT pgmq.create('gone'); SELECT pgmq.drop_queue('gone')")
    server.sql("SELECT pgmq.send_batch('q', '{1,2,3,4}'::jsonb[])")
    server.sql("SELECT * FROM pgmq.pop('q')")
    [(hidden,)] = server.sql("SELECT msg_id FROM pgmq.read('q', 3600, 1)")
    server.sql("SELECT * FROM pgmq.read('q', 0, 1)")
    lists = ["SELECT * FROM pgmq.list_queues()", "SELECT * FROM pgmq.list_topic_bindings()"]
    before = [server.sql(sql) for sql in lists]
    server.restart()
    assert [server.sql(sql) for sql in lists] == before
    counts = "SELECT queue_length, queue_visible_length, total_messages FROM pgmq.metrics('q')"
    assert server.sql(counts) == [(3, 2, 4)]
    server.sql("SELECT * FROM pgmq.set_vt('q', %s, 0)", [hidden])
    read = server.sql("SELECT message, read_ct FROM pgmq.read('q', 0, 9)")
    assert read == [(2, 2), (3, 2), (4, 1)]


def test_what_jobwire_lacks_is_refused_as_unsupported(server, queue):
    sources = [
        "create_partitioned('p')",
        "create_partitioned(queue_name => 'p', partition_interval => '10')",
        "convert_archive_partitioned('q')",
        "detach_archive('q')",
        "read_grouped('q', 1, 1)",
        "read_grouped_rr_with_poll('q', 1, 1)",
        "read_grouped_head('q', 1, 1)",
        "create_fifo_index('q')",
        "enable_notify_insert('q')",
        "list_notify_insert_throttles()",
        "q_q",
        "a_q",
        "meta",
    ]
    states = {source: sqlstate(server.url, f"SELECT * FROM pgmq.{source}") for source in sources}
    assert states == dict.fromkeys(sources, "0A000")


def url_of(server, user):
    return server.url.replace("//jobwire:", f"//{user}:")


@pytest.fixture
def app_url(server):
    add_users(server, "reader", "producer", "worker")
    server.sql(f"CREATE USER app PASSWORD '{PASSWORD}' IN ROLE worker, producer")
    return url_of(server, "app")


def test_a_worker_and_producer_can_call_every_overload(server, pair, postgres, request):
    every = overloads(postgres)
    # The first user ends the sessions that had no password.
    with psycopg.connect(request.getfixturevalue("app_url"), autocommit=True) as app:
        app.execute("CREATE EXTENSION IF NOT EXISTS pgmq")
        for name, parameters, _ in every:
            app.execute("SELECT pgmq.create('q'); SELECT pgmq.bind_topic('a.*', 'q')")
            [id] = app.execute("""SELECT pgmq.send('q', '{"a": 1}')""").fetchone()
            app.execute(call(name, parameters).replace("@last", str(id)))


def test_a_worker_and_producer_cannot_reach_other_queues(server, queue, app_url):
    id = one(server, "INSERT INTO jobs (queue, type) VALUES ('other', 't') RETURNING id")
    for source in [
        "send('other', '1')",
        "read('other', 0, 1)",
        "pop('other')",
        f"set_vt('other', {id}, 3600)",
        f"delete('other', {id})",
        f"archive('other', {id})",
        "purge_queue('other')",
    ]:
        assert sqlstate(app_url, f"SELECT * FROM pgmq.{source}") == "42P01", source
    assert sqlstate(app_url, "SELECT pgmq.create('other')") == "42501"
    with psycopg.connect(app_url, autocommit=True) as app:
        for source in ["drop_queue('other')", f"delete('q', {id})", f"archive('q', {id})"]:
            assert app.execute(f"SELECT pgmq.{source}").fetchall() == [(False,)], source
        assert app.execute(f"SELECT * FROM pgmq.set_vt('q', {id}, 3600)").fetchall() == []
        # A name in another case is another queue's.
        app.execute("SELECT pgmq.create('OTHER')")
        assert app.execute("SELECT pgmq.purge_queue('other')").fetchall() == [(0,)]
        app.execute("SELECT pgmq.drop_queue('other')")
        # Dropping a queue first is no way round.
        with pytest.raises(psycopg.errors.InsufficientPrivilege), app.transaction():
            app.execute("SELECT pgmq.create('OTHER')")
            app.execute("SELECT pgmq.drop_queue('OTHER')")
            app.execute("SELECT pgmq.create('other')")
    assert server.sql("SELECT status FROM jobs") == [("ready",)]
    server.sql("SELECT pgmq.create('other')")
    assert server.sql("SELECT msg_id FROM pgmq.pop('other')") == [(id,)]


def test_each_role_alone_has_its_own_end_of_a_queue(server, queue, app_url):
    sending = ["send('q', '1')", "send_batch('q', '{1}'::jsonb[])", "send_topic('a', '1')"]
    taking = ["read('q', 0, 1)", "pop('q')", "set_vt('q', 1, 0)", "delete('q', 1)"]
    taking += ["archive('q', 1)", "purge_queue('q')", "drop_queue('q')"]
    declaring = ["create('r')", "bind_topic('b', 'q')", "unbind_topic('a', 'q')"]
    server.sql("SELECT pgmq.bind_topic('a', 'q')")
    refused = {"worker": sending, "producer": taking, "reader": sending + taking + declaring}
    for source in ["list_queues()", "list_topic_bindings()", "metrics('q')", "metrics_all()"]:
        with psycopg.connect(url_of(server, "the_reader")) as reader:
            assert len(reader.execute(f"SELECT * FROM pgmq.{source}").fetchall()) == 1
    for role, sources in refused.items():
        for source in sources:
            state = sqlstate(url_of(server, f"the_{role}"), f"SELECT * FROM pgmq.{source}")
            assert state == "42501", (role, source)
