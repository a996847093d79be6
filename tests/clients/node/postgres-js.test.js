// postgres.js 3 and 4, which learn types in different ways. Each test has a queue of its own.

import assert from 'node:assert/strict';
import { EventEmitter, on } from 'node:events';
import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { test } from 'node:test';
import postgres4 from 'postgres';
import postgres3 from 'postgres3';

function withEachVersion(title, body) {
  for (const [version, postgres] of Object.entries({ 3: postgres3, 4: postgres4 })) {
    const name = `v${version} ${title}`;
    test(name, async () => {
      const sql = postgres(process.env.JOBWIRE_URL);
      await body(sql, name).finally(() => sql.end({ timeout: 5 }));
    });
  }
}

const column = async (query) => [...(await query.values())].map(([value]) => value);

const statuses = (sql, queue) => column(sql`SELECT status FROM jobs WHERE queue = ${queue} ORDER BY id`);

function enqueue(sql, queue, count) {
  const jobs = Array.from({ length: count }, (_, n) => ({ queue, type: 'email', payload: { n } }));
  return sql`INSERT INTO jobs ${sql(jobs)}`;
}

withEachVersion('parameters come back as they went in', async (sql, queue) => {
  const job = {
    queue,
    type: "it's é",
    payload: { to: ['a', null] },
    priority: -3,
    run_at: new Date('2020-02-03T04:05:06.789Z'),
    backoff_exponent: 1.5,
    timeout: '00:01:30',
    strand: null,
  };
  const [{ id }] = await sql`INSERT INTO jobs ${sql(job)} RETURNING id`;
  const [stored] = await sql`SELECT ${sql(Object.keys(job))} FROM jobs WHERE id = ANY(${[id]})`;
  assert.deepEqual(stored, job);
});

withEachVersion('arrays are parsed', async (sql, queue) => {
  assert.equal((await enqueue(sql, queue, 2)).count, 2);
  const [row] = await sql`
    SELECT array_agg(priority) AS priorities, array_agg(type) AS types,
           array_agg(payload ORDER BY id) AS payloads
    FROM jobs WHERE queue IN ${sql([queue, 'none'])}`;
  assert.deepEqual(row, {
    priorities: [0, 0],
    types: ['email', 'email'],
    payloads: [{ n: 0 }, { n: 1 }],
  });
});

withEachVersion('takes and settles', async (sql, queue) => {
  await enqueue(sql, queue, 4);
  const [acked, failed, ...rest] = await column(
    sql`SELECT receipt FROM jobs WHERE queue = ${queue} LIMIT ${10} FOR TAKE WAIT ${'5s'}`,
  );
  assert.deepEqual(await column(sql`SELECT ack(${acked}, ${{ ok: true }})`), [true]);
  assert.deepEqual(await column(sql`SELECT fail(${failed}, ${'boom'})`), [true]);
  assert.deepEqual((await column(sql`SELECT ack_all(${rest})`)).map(Number), [2]);
  assert.deepEqual(await statuses(sql, queue), ['completed', 'retrying', 'completed', 'completed']);
});

withEachVersion('one bad query spares the rest of a pipeline', async (sql, queue) => {
  const types = Array.from({ length: 200 }, (_, n) => (n === 150 ? null : 'email'));
  const outcomes = await Promise.allSettled(
    types.map((type) => sql`INSERT INTO jobs (queue, type) VALUES (${queue}, ${type})`),
  );
  assert.deepEqual(
    outcomes.map((outcome) => outcome.reason?.code),
    types.map((type) => (type ? undefined : '23502')),
  );
  assert.equal((await statuses(sql, queue)).length, 199);
});

withEachVersion('streams, and acks on another connection', async (sql, queue) => {
  await enqueue(sql, queue, 3);
  const pushes = new EventEmitter();
  const jobs = on(pushes, 'job');
  await sql.listen(`jobs:${queue}`, (payload) => pushes.emit('job', JSON.parse(payload)));
  for (const n of [0, 1, 2]) {
    const [job] = (await jobs.next()).value;
    assert.deepEqual(job.payload, { n });
    await sql.notify('ack', job.receipt);
  }
  assert.deepEqual(await statuses(sql, queue), ['completed', 'completed', 'completed']);
});

withEachVersion('transactions commit and roll back', async (sql, queue) => {
  const undone = async (tx) => {
    await enqueue(tx, queue, 5);
    await tx`SELECT 1 / ${0}::int`;
  };
  await assert.rejects(sql.begin(undone), { code: '22012' });
  await sql.begin('isolation level repeatable read', async (tx) => {
    await enqueue(tx, queue, 1);
    await assert.rejects(tx.savepoint(undone), { code: '22012' });
    await enqueue(tx, queue, 1);
  });
  assert.deepEqual(await statuses(sql, queue), ['ready', 'ready']);
});

withEachVersion('a cursor reads in pages', async (sql, queue) => {
  await enqueue(sql, queue, 25);
  const sizes = [];
  for await (const page of sql`SELECT id FROM jobs WHERE queue = ${queue}`.cursor(10)) {
    sizes.push(page.length);
  }
  assert.deepEqual(sizes, [10, 10, 5]);
});

withEachVersion('COPY streams in and out', async (sql, queue) => {
  const lines = Array.from({ length: 100 }, (_, n) => `${queue}\temail\t{"n": ${n}}\n`);
  const connection = await sql.reserve();
  const sink = await connection`COPY jobs (queue, type, payload) FROM STDIN`.writable();
  await pipeline(Readable.from(lines), sink);
  // Version 3 follows a good COPY with a CopyFail, which must not harm the next statement.
  const select = `SELECT queue, type, payload FROM jobs WHERE queue = '${queue}' ORDER BY id`;
  const source = await connection.unsafe(`COPY (${select}) TO STDOUT`).readable();
  assert.equal(await text(source), lines.join(''));
  connection.release();
});

withEachVersion('DISCARD ALL resets a pooled connection', async (sql, queue) => {
  await enqueue(sql, queue, 1);
  const connection = await sql.reserve();
  await connection`SET jobwire.prefetch = 7`;
  await connection`SELECT id FROM jobs WHERE queue = ${queue} FOR TAKE HOLD`;
  await connection`DISCARD ALL`;
  assert.deepEqual(await column(connection`SHOW jobwire.prefetch`), ['1']);
  assert.deepEqual(await statuses(connection, queue), ['ready']);
  connection.release();
});

// The driver knows this error by its routine field, and not by its SQLSTATE.
withEachVersion('a discarded statement is prepared again', async (sql, queue) => {
  await enqueue(sql, queue, 1);
  const connection = await sql.reserve();
  assert.deepEqual(await statuses(connection, queue), ['ready']);
  await connection`DISCARD ALL`;
  assert.deepEqual(await statuses(connection, queue), ['ready']);
  connection.release();
});
