// TypeORM on its default settings. Each test has a queue of its own.

import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { DataSource, EntitySchema, JsonContains } from 'typeorm';

const Job = new EntitySchema({
  name: 'Job',
  tableName: 'jobs',
  columns: {
    id: { type: 'bigint', primary: true, generated: true },
    queue: { type: 'text' },
    type: { type: 'text' },
    payload: { type: 'jsonb', default: {} },
    priority: { type: 'integer', default: 0 },
    status: { type: 'text', default: 'ready' },
    runAt: { type: 'timestamptz', name: 'run_at', default: () => 'now()' },
    timeout: { type: 'interval', nullable: true },
  },
});

const source = new DataSource({ type: 'postgres', url: process.env.JOBWIRE_URL, entities: [Job] });
await source.initialize();
after(() => source.destroy());

const jobs = source.getRepository(Job);
const enqueue = (queue, users) =>
  jobs.save(users.map((user) => ({ queue, type: 'email', payload: { user } })));
const usersOf = (found) => found.map((job) => job.payload.user);
const users = async (where) => usersOf(await jobs.find({ where, order: { id: 'ASC' } }));

test('introspects', async () => {
  const runner = source.createQueryRunner();
  const table = await runner.getTable('jobs').finally(() => runner.release());
  const [id, payload, timeout] = ['id', 'payload', 'timeout'].map((name) =>
    table.findColumnByName(name),
  );
  assert.deepEqual([id.type, id.isPrimary], ['bigint', true]);
  assert.deepEqual([payload.type, payload.isNullable, payload.default], ['jsonb', false, "'{}'"]);
  assert.deepEqual([timeout.type, timeout.isNullable], ['interval', true]);
  assert.ok(table.checks.some((check) => check.name === 'jobs_timeout_check'));
});

test('creates', async ({ name: queue }) => {
  const runAt = new Date('2020-02-03T04:05:06.789Z');
  const job = await jobs.save({ queue, type: "it's é", payload: { user: 7 }, runAt });
  assert.deepEqual([job.status, job.priority], ['ready', 0]);
  const found = await jobs.findOneByOrFail({ id: job.id });
  assert.deepEqual([found.type, found.payload, found.runAt], ["it's é", { user: 7 }, runAt]);
});

test('filters by a JSON key', async ({ name: queue }) => {
  await enqueue(queue, [1, 2, 3]);
  assert.deepEqual(await users({ queue, payload: JsonContains({ user: 3 }) }), [3]);
  const query = jobs.createQueryBuilder('job').where({ queue });
  assert.deepEqual(
    usersOf(await query.andWhere("job.payload ->> 'user' = :user", { user: 2 }).getMany()),
    [2],
  );
});

test('pages', async ({ name: queue }) => {
  await enqueue(queue, [1, 2, 3, 4, 5]);
  const [page, count] = await jobs.findAndCount({
    where: { queue },
    order: { id: 'ASC' },
    skip: 2,
    take: 2,
  });
  assert.deepEqual([count, usersOf(page)], [5, [3, 4]]);
});

test('updates and deletes', async ({ name: queue }) => {
  const [first, second] = await enqueue(queue, [1, 2, 3]);
  await jobs.save({ ...first, status: 'cancelled' });
  assert.equal((await jobs.increment({ queue, status: 'ready' }, 'priority', 2)).affected, 2);
  await jobs.remove(second);
  assert.equal((await jobs.delete({ queue, priority: 2 })).affected, 1);
  assert.deepEqual(await users({ queue }), [1]);
});

test('reads an interval', async ({ name: queue }) => {
  await jobs.insert({ queue, type: 'email', timeout: '90 seconds' });
  assert.deepEqual({ ...(await jobs.findOneBy({ queue })).timeout }, { minutes: 1, seconds: 30 });
});

test('loses no update under a row lock', async ({ name: queue }) => {
  const [{ id }] = await enqueue(queue, [1]);
  const raise = () =>
    source.transaction(async (manager) => {
      const job = await manager.findOne(Job, {
        where: { id },
        lock: { mode: 'pessimistic_write' },
      });
      await manager.update(Job, id, { priority: job.priority + 1 });
    });
  await Promise.all([raise(), raise(), raise(), raise()]);
  assert.equal((await jobs.findOneBy({ id })).priority, 4);
});
