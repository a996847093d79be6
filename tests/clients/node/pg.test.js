// node pg with its Pool, pg-cursor and pg-copy-streams. Each test has a queue of its own.

import assert from 'node:assert/strict';
import { on } from 'node:events';
import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { test } from 'node:test';
import pg from 'pg';
import copyStreams from 'pg-copy-streams';
import Cursor from 'pg-cursor';

const connectionString = process.env.JOBWIRE_URL;

function withClient(name, body) {
  test(name, async () => {
    const client = new pg.Client({ connectionString });
    await client.connect();
    await body(client, name).finally(() => client.end());
  });
}

async function column(client, sql, values) {
  const { rows } = await client.query({ text: sql, values, rowMode: 'array' });
  return rows.map(([value]) => value);
}

const statuses = (client, queue) =>
  column(client, 'SELECT status FROM jobs WHERE queue = $1 ORDER BY id', [queue]);

const enqueue = (client, queue, count) =>
  client.query(
    `INSERT INTO jobs (queue, type, payload)
     SELECT $1, 'email', jsonb_build_object('n', n) FROM generate_series(1, $2::int) n`,
    [queue, count],
  );

withClient('parameters come back as they went in', async (client, queue) => {
  const job = {
    queue,
    type: "it's é",
    payload: { to: ['a', null], big: 2 ** 52 },
    priority: -3,
    run_at: new Date('2020-02-03T04:05:06.789Z'),
    backoff_exponent: 1.5,
    strand: null,
  };
  const columns = Object.keys(job).join();
  const inserted = await client.query(
    `INSERT INTO jobs (${columns}, timeout) VALUES ($1, $2, $3, $4, $5, $6, $7, $8) RETURNING id`,
    [...Object.values(job), '90s'],
  );
  assert.deepEqual([inserted.command, inserted.rowCount], ['INSERT', 1]);

  const { rows } = await client.query(`SELECT ${columns}, timeout FROM jobs WHERE id = ANY($1)`, [
    [inserted.rows[0].id],
  ]);
  const [{ timeout, ...stored }] = rows;
  assert.deepEqual(stored, job);
  assert.deepEqual({ ...timeout }, { minutes: 1, seconds: 30 });
});

withClient('arrays enqueue in bulk', async (client, queue) => {
  const payloads = [{ text: 'a "b" \\ {c}' }, { n: 2 }];
  const { rows } = await client.query(
    `INSERT INTO jobs (queue, type, payload, priority)
     SELECT $1, * FROM unnest($2::text[], $3::jsonb[], $4::int[]) RETURNING type, payload, priority`,
    [queue, ['a', 'b'], payloads, [1, 2]],
  );
  assert.deepEqual(rows, [
    { type: 'a', payload: payloads[0], priority: 1 },
    { type: 'b', payload: payloads[1], priority: 2 },
  ]);
});

withClient('a named statement takes, and every function settles', async (client, queue) => {
  await enqueue(client, queue, 6);
  const take = async (limit) => {
    const { rows } = await client.query({
      name: 'take',
      text: 'SELECT receipt FROM jobs WHERE queue = $1 LIMIT $2 FOR TAKE WAIT $3 LEASE $4',
      values: [queue, limit, '5s', 60],
    });
    return rows.map((row) => row.receipt);
  };
  const [acked, failed, buried, released] = await take(4);
  const rest = await take(10);

  assert.deepEqual(await column(client, 'SELECT touch($1, $2)', [acked, { at: 1 }]), [true]);
  assert.deepEqual(await column(client, 'SELECT ack($1, $2)', [acked, { ok: true }]), [true]);
  assert.deepEqual(await column(client, 'SELECT ack($1)', [acked]), [false]);
  assert.deepEqual(await column(client, 'SELECT fail($1, $2)', [failed, 'boom']), [true]);
  assert.deepEqual(await column(client, 'SELECT bury($1)', [buried]), [true]);
  assert.deepEqual(await column(client, 'SELECT release($1, $2)', [released, '1h']), [true]);
  assert.deepEqual((await column(client, 'SELECT ack_all($1)', [rest])).map(Number), [2]);
  assert.deepEqual(
    await statuses(client, queue),
    ['completed', 'retrying', 'dead', 'scheduled', 'completed', 'completed'],
  );
});

withClient('jobs stream, however large', async (client, queue) => {
  const payloads = [{ n: 1 }, { blob: 'é'.repeat(500_000) }, { n: 3 }];
  await client.query(
    "INSERT INTO jobs (queue, type, payload) SELECT $1, 'email', unnest($2::jsonb[])",
    [queue, payloads],
  );
  const notifications = on(client, 'notification');
  await client.query(`SET jobwire.prefetch = 2; LISTEN "jobs:${queue}"`);
  for (const expected of payloads) {
    const [{ channel, payload }] = (await notifications.next()).value;
    const job = JSON.parse(payload);
    assert.equal(channel, `jobs:${queue}`);
    assert.deepEqual(job.payload, expected);
    await client.query("SELECT pg_notify('ack', $1)", [job.receipt]);
  }
  assert.deepEqual(await statuses(client, queue), ['completed', 'completed', 'completed']);
});

withClient('transactions commit and roll back', async (client, queue) => {
  await client.query('BEGIN');
  await enqueue(client, queue, 3);
  await client.query('ROLLBACK');
  assert.deepEqual(await statuses(client, queue), []);

  await enqueue(client, queue, 1);
  const receipts = await column(client, 'SELECT receipt FROM jobs WHERE queue = $1 FOR TAKE', [queue]);
  await client.query('BEGIN');
  await client.query('SELECT ack($1)', receipts);
  await enqueue(client, queue, 1);
  assert.equal((await client.query('COMMIT')).command, 'COMMIT');
  assert.deepEqual(await statuses(client, queue), ['completed', 'ready']);
});

withClient('errors leave the connection usable', async (client, queue) => {
  await assert.rejects(client.query('INSERT INTO jobs (queue) VALUES ($1)', [queue]), {
    code: '23502',
    table: 'jobs',
    column: 'type',
  });
  await client.query('BEGIN');
  await assert.rejects(client.query('SELECT ack($1)', ['42']), { code: '22P02' });
  await assert.rejects(client.query('SELECT 1'), { code: '25P02' });
  assert.equal((await client.query('COMMIT')).command, 'ROLLBACK');
  await enqueue(client, queue, 1);
  assert.deepEqual(await statuses(client, queue), ['ready']);
});

withClient('a cursor reads in pages, and can be closed early', async (client, queue) => {
  await enqueue(client, queue, 25);
  const sql = "SELECT (payload ->> 'n')::int AS n FROM jobs WHERE queue = $1 ORDER BY id";
  const cursor = client.query(new Cursor(sql, [queue]));
  const pages = [];
  for (let page; (page = await cursor.read(10)).length > 0; ) pages.push([page[0].n, page.length]);
  assert.deepEqual(pages, [[1, 10], [11, 10], [21, 5]]);

  const abandoned = client.query(new Cursor(sql, [queue]));
  assert.deepEqual(await abandoned.read(1), [{ n: 1 }]);
  await abandoned.close();
  assert.equal((await statuses(client, queue)).length, 25);
});

withClient('a cursor over a take keeps only the jobs that it read', async (client, queue) => {
  await enqueue(client, queue, 3);
  const cursor = client.query(
    new Cursor('SELECT id FROM jobs WHERE queue = $1 LIMIT 3 FOR TAKE', [queue]),
  );
  assert.equal((await cursor.read(1)).length, 1);
  await cursor.close();
  assert.deepEqual(await statuses(client, queue), ['in_flight', 'ready', 'ready']);
});

withClient('COPY streams in and out', async (client, queue) => {
  const lines = Array.from({ length: 2000 }, (_, n) => `${queue},email,"{""n"": ${n}}"\n`);
  const copyIn = () => client.query(copyStreams.from('COPY jobs (queue, type, payload) FROM STDIN CSV'));
  await assert.rejects(pipeline(Readable.from([lines[0], 'a,b,not json\n']), copyIn()), {
    code: '22P02',
  });

  const sink = copyIn();
  await pipeline(Readable.from(lines), sink);
  assert.equal(sink.rowCount, lines.length);

  const select = `SELECT queue, type, payload FROM jobs WHERE queue = '${queue}' ORDER BY id`;
  const source = client.query(copyStreams.to(`COPY (${select}) TO STDOUT CSV`));
  assert.equal(await text(source), lines.join(''));
});

test('a pool takes and settles on different connections', async (t) => {
  const pool = new pg.Pool({ connectionString });
  t.after(() => pool.end());
  await enqueue(pool, t.name, 40);
  const work = async () => {
    const receipts = await column(pool, 'SELECT receipt FROM jobs WHERE queue = $1 FOR TAKE', [t.name]);
    return column(pool, 'SELECT ack($1)', receipts);
  };
  assert.deepEqual((await Promise.all(Array.from({ length: 40 }, work))).flat(), Array(40).fill(true));
  assert.deepEqual(await statuses(pool, t.name), Array(40).fill('completed'));
});

test('DISCARD ALL resets a pooled connection', async (t) => {
  const pool = new pg.Pool({ connectionString });
  t.after(() => pool.end());
  await enqueue(pool, t.name, 1);
  const client = await pool.connect();
  const pid = await column(client, 'SELECT pg_backend_pid()');
  await client.query('SET jobwire.prefetch = 7');
  await client.query('SELECT id FROM jobs WHERE queue = $1 FOR TAKE HOLD', [t.name]);
  await client.query('DISCARD ALL');
  client.release();

  assert.deepEqual(await column(pool, 'SELECT pg_backend_pid()'), pid);
  assert.deepEqual(await column(pool, 'SHOW jobwire.prefetch'), ['1']);
  assert.deepEqual(await statuses(pool, t.name), ['ready']);
});
