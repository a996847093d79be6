// Knex on its default settings. Each test has a queue of its own.

import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import knex from 'knex';

const db = knex({ client: 'pg', connection: process.env.JOBWIRE_URL });
after(() => db.destroy());

const jobs = (queue) => db('jobs').where({ queue });
const enqueue = (queue, users) =>
  db('jobs').insert(
    users.map((user) => ({ queue, type: 'email', payload: { user, plan: `p${user}` } })),
    ['id'],
  );
const users = async (query) => (await query.orderBy('id').pluck('payload')).map(({ user }) => user);

test('introspects', async () => {
  assert.ok(await db.schema.hasTable('jobs'));
  assert.ok(await db.schema.hasColumn('jobs', 'payload'));
  assert.ok(!(await db.schema.hasColumn('jobs', 'updated_at')));
  const { id, payload, priority, timeout } = await db('jobs').columnInfo();
  assert.equal(id.type, 'bigint');
  assert.deepEqual([payload.type, payload.nullable], ['jsonb', false]);
  assert.deepEqual([priority.type, priority.defaultValue], ['integer', '0']);
  assert.deepEqual([timeout.type, timeout.nullable], ['interval', true]);
});

test('creates', async ({ name: queue }) => {
  const job = {
    queue,
    type: "it's é",
    payload: { user: 7 },
    run_at: new Date('2020-02-03T04:05:06.789Z'),
  };
  const [{ id, status }] = await db('jobs').insert(job).returning(['id', 'status']);
  assert.equal(status, 'ready');
  assert.deepEqual(await db('jobs').where({ id }).first(Object.keys(job)), job);
});

test('filters by a JSON key', async ({ name: queue }) => {
  await enqueue(queue, [1, 2, 3]);
  assert.deepEqual(await users(jobs(queue).whereJsonSupersetOf('payload', { user: 3 })), [3]);
  assert.deepEqual(
    await users(jobs(queue).whereJsonObject('payload', { user: 1, plan: 'p1' })),
    [1],
  );
});

test('filters by a JSON path', async ({ name: queue }) => {
  await enqueue(queue, [1, 2, 3]);
  assert.deepEqual(await users(jobs(queue).whereJsonPath('payload', '$.user', '>', 1)), [2, 3]);
  assert.deepEqual(await users(jobs(queue).whereJsonPath('payload', '$.plan', '=', 'p2')), [2]);
  const first = await jobs(queue).jsonExtract('payload', '$.plan', 'plan').orderBy('id').limit(1);
  assert.deepEqual(first, [{ plan: 'p1' }]);
});

test('pages', async ({ name: queue }) => {
  await enqueue(queue, [1, 2, 3, 4, 5]);
  assert.deepEqual(await users(jobs(queue).limit(2).offset(2)), [3, 4]);
  assert.deepEqual(await jobs(queue).count(), [{ count: '5' }]);
});

test('updates and deletes', async ({ name: queue }) => {
  const [first, second] = await enqueue(queue, [1, 2, 3]);
  assert.equal(await jobs(queue).where(first).update({ status: 'cancelled' }), 1);
  assert.equal(await jobs(queue).where({ status: 'ready' }).increment('priority', 2), 2);
  await jobs(queue)
    .where(second)
    .update({ payload: db.jsonSet('payload', '$.user', 20) });
  assert.deepEqual(await users(jobs(queue)), [1, 20, 3]);
  assert.equal(await jobs(queue).where({ priority: 2 }).delete(), 2);
  assert.deepEqual(await users(jobs(queue)), [1]);
});

test('reads an interval', async ({ name: queue }) => {
  await db('jobs').insert({ queue, type: 'email', timeout: '90 seconds' });
  assert.deepEqual({ ...(await jobs(queue).first()).timeout }, { minutes: 1, seconds: 30 });
});

test('loses no update under a row lock', async ({ name: queue }) => {
  const [key] = await enqueue(queue, [1]);
  const raise = () =>
    db.transaction(async (transaction) => {
      const { priority } = await transaction('jobs').where(key).forUpdate().first();
      await transaction('jobs')
        .where(key)
        .update({ priority: priority + 1 });
    });
  await Promise.all([raise(), raise(), raise(), raise()]);
  assert.deepEqual(await jobs(queue).pluck('priority'), [4]);
});
