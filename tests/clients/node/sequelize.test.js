// Sequelize on its default settings. Each test has a queue of its own.

import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { DataTypes, Op, Sequelize } from 'sequelize';

const sequelize = new Sequelize(process.env.JOBWIRE_URL, { logging: false });
// Outside any test, since a connection that fails to start stays open, and would hang the run.
await sequelize.authenticate();
after(() => sequelize.close());

const Job = sequelize.define(
  'job',
  {
    id: { type: DataTypes.BIGINT, primaryKey: true, autoIncrement: true },
    queue: DataTypes.TEXT,
    type: DataTypes.TEXT,
    payload: DataTypes.JSONB,
    priority: DataTypes.INTEGER,
    status: DataTypes.TEXT,
    runAt: DataTypes.DATE,
    timeout: 'INTERVAL',
  },
  { underscored: true, updatedAt: false },
);

const enqueue = (queue, users) =>
  Job.bulkCreate(
    users.map((user) => ({ queue, type: 'email', payload: { user, to: { plan: `p${user}` } } })),
  );
const usersOf = (jobs) => jobs.map((job) => job.payload.user);
const users = async (where) => usersOf(await Job.findAll({ where, order: ['id'] }));

test('reads the version', async () => {
  assert.match(await sequelize.databaseVersion(), /^18\./);
});

test('introspects', async () => {
  const schema = sequelize.getQueryInterface();
  assert.ok((await schema.showAllTables()).includes('jobs'));
  const { id, payload, priority, timeout } = await schema.describeTable('jobs');
  assert.deepEqual([id.type, id.primaryKey], ['BIGINT', true]);
  assert.deepEqual([payload.type, payload.allowNull], ['JSONB', false]);
  assert.deepEqual([priority.type, priority.defaultValue], ['INTEGER', '0']);
  assert.deepEqual([timeout.type, timeout.allowNull], ['INTERVAL', true]);
  const key = (await schema.showIndex('jobs')).find((index) => index.primary);
  assert.deepEqual(
    key.fields.map((field) => field.attribute),
    ['id'],
  );
  assert.ok(
    (await schema.showConstraint('jobs')).some((each) => each.constraintType === 'PRIMARY KEY'),
  );
  assert.deepEqual(await schema.getForeignKeyReferencesForTable('jobs'), []);
});

test('finds nothing to create in a sync', () => sequelize.sync());

test('creates', async ({ name: queue }) => {
  const runAt = new Date('2020-02-03T04:05:06.789Z');
  const job = await Job.create({ queue, type: "it's é", payload: { user: 7 }, runAt });
  assert.deepEqual([job.status, job.priority], ['ready', 0]);
  const found = await Job.findByPk(job.id);
  assert.deepEqual([found.type, found.payload, found.runAt], ["it's é", { user: 7 }, runAt]);
});

test('filters by a JSON key', async ({ name: queue }) => {
  await enqueue(queue, [1, 2, 3]);
  assert.deepEqual(await users({ queue, payload: { user: { [Op.gt]: 1 } } }), [2, 3]);
  assert.deepEqual(await users({ queue, 'payload.to.plan': 'p2' }), [2]);
  assert.deepEqual(await users({ queue, payload: { [Op.contains]: { user: 3 } } }), [3]);
});

test('pages', async ({ name: queue }) => {
  await enqueue(queue, [1, 2, 3, 4, 5]);
  const page = await Job.findAndCountAll({ where: { queue }, order: ['id'], limit: 2, offset: 2 });
  assert.deepEqual([page.count, usersOf(page.rows)], [5, [3, 4]]);
});

test('updates and deletes', async ({ name: queue }) => {
  const [first, second] = await enqueue(queue, [1, 2, 3]);
  await first.update({ status: 'cancelled' });
  await second.increment('priority', { by: 2 });
  assert.equal((await second.reload()).priority, 2);
  assert.deepEqual(await Job.update({ priority: 9 }, { where: { queue, status: 'ready' } }), [2]);
  await second.destroy();
  assert.equal(await Job.destroy({ where: { queue, priority: 9 } }), 1);
  assert.deepEqual(await users({ queue }), [1]);
});

test('reads an interval', async ({ name: queue }) => {
  const { id } = await Job.create({ queue, type: 'email', timeout: '90 seconds' });
  assert.deepEqual({ ...(await Job.findByPk(id)).timeout }, { minutes: 1, seconds: 30 });
});

test('loses no update under a row lock', async ({ name: queue }) => {
  const [job] = await enqueue(queue, [1]);
  const raise = () =>
    sequelize.transaction(async (transaction) => {
      const locked = await Job.findByPk(job.id, { transaction, lock: true });
      await locked.update({ priority: locked.priority + 1 }, { transaction });
    });
  await Promise.all([raise(), raise(), raise(), raise()]);
  assert.equal((await job.reload()).priority, 4);
});
