// Prisma on its default settings, with its adapter for pg. Each test has a queue of its own.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { after, test } from 'node:test';
import { PrismaPg } from '@prisma/adapter-pg';
import { bindMigrationAwareSqlAdapterFactory, ColumnTypeEnum } from '@prisma/driver-adapter-utils';
import * as schemaEngine from '@prisma/schema-engine-wasm/schema_engine_bg';
import pg from 'pg';

const here = (path) => join(import.meta.dirname, path);
const connectionString = process.env.JOBWIRE_URL;

async function generateClient() {
  // The client that is generated imports packages, so it has to be among them.
  const directory = mkdtempSync(here('node_modules/.prisma-client-'));
  process.on('exit', () => rmSync(directory, { recursive: true }));
  const env = {
    ...process.env,
    PRISMA_CLIENT_DIR: directory,
    // Generating needs no native engine, but the command downloads one unless it is given a path.
    PRISMA_SCHEMA_ENGINE_BINARY: '/bin/false',
    // Nor should it look for updates.
    CHECKPOINT_DISABLE: '1',
  };
  execFileSync(here('node_modules/.bin/prisma'), ['generate', '--no-hints'], {
    cwd: here('.'),
    env,
  });
  const { PrismaClient } = await import(join(directory, 'index.js'));
  return new PrismaClient({ adapter: new PrismaPg({ connectionString }) });
}

// The adapter cannot read the catalog's type "char", even from PostgreSQL. The native engine can.
function readingChars(adapter) {
  const { CHAR, TEXT } = pg.types.builtins;
  const [performIO, queryRaw] = [adapter.performIO.bind(adapter), adapter.queryRaw.bind(adapter)];
  const charColumns = new WeakMap();
  adapter.performIO = async (query) => {
    const result = await performIO(query);
    const chars = result.fields.filter((field) => field.dataTypeID === CHAR);
    charColumns.set(
      query,
      chars.map((field) => result.fields.indexOf(field)),
    );
    for (const field of chars) field.dataTypeID = TEXT;
    return result;
  };
  adapter.queryRaw = async (query) => {
    const result = await queryRaw(query);
    for (const index of charColumns.get(query))
      result.columnTypes[index] = ColumnTypeEnum.Character;
    return result;
  };
  return adapter;
}

// What `prisma db pull` does, with the WebAssembly build of its engine.
async function pullSchema() {
  const code = readFileSync(here('node_modules/@prisma/schema-engine-wasm/schema_engine_bg.wasm'));
  const { instance } = await WebAssembly.instantiate(code, {
    './schema_engine_bg.js': schemaEngine,
  });
  schemaEngine.__wbg_set_wasm(instance.exports);
  instance.exports.__wbindgen_start();
  const file = { path: 'schema.prisma', content: 'datasource db {\n provider = "postgresql"\n}' };
  const factory = new PrismaPg({ connectionString, allowExitOnIdle: true });
  const adapter = readingChars(await factory.connect());
  factory.connect = async () => adapter;
  const engine = await schemaEngine.SchemaEngine.new(
    { datamodels: [[file.path, file.content]] },
    () => {},
    bindMigrationAwareSqlAdapterFactory(factory),
  );
  const options = { baseDirectoryPath: '/', force: false, compositeTypeDepth: 0, namespaces: null };
  const { schema } = await engine.introspect({ schema: { files: [file] }, ...options });
  return schema.files[0].content;
}

const prisma = await generateClient();
after(() => prisma.$disconnect());

const enqueue = (queue, users) =>
  prisma.job.createManyAndReturn({
    data: users.map((user) => ({ queue, type: 'email', payload: { user, plan: `p${user}` } })),
  });
const users = async (where, page) =>
  (await prisma.job.findMany({ where, orderBy: { id: 'asc' }, ...page })).map(
    (job) => job.payload.user,
  );

test('introspects', async () => {
  const [jobs] = (await pullSchema()).match(/model jobs \{.*?^(\/\/ )?\}/ms);
  assert.match(jobs, /\bid +BigInt +@id @default\(autoincrement\(\)\)/);
  assert.match(jobs, /payload +Json +@default\("\{\}"\)/);
  assert.match(jobs, /timeout +Unsupported\("interval"\)\?/);
});

test('creates', async ({ name: queue }) => {
  const data = {
    queue,
    type: "it's é",
    payload: { user: 7 },
    runAt: new Date('2020-02-03T04:05:06.789Z'),
  };
  const { id } = await prisma.job.create({ data });
  assert.deepEqual(await prisma.job.findUnique({ where: { id } }), {
    ...data,
    id,
    priority: 0,
    status: 'ready',
  });
});

test('filters by a JSON key', async ({ name: queue }) => {
  await enqueue(queue, [1, 2, 3]);
  assert.deepEqual(await users({ queue, payload: { path: ['user'], equals: 1 } }), [1]);
  assert.deepEqual(await users({ queue, payload: { path: ['user'], gt: 1 } }), [2, 3]);
  assert.deepEqual(await users({ queue, payload: { path: ['plan'], string_ends_with: '2' } }), [2]);
});

test('pages', async ({ name: queue }) => {
  const [, second] = await enqueue(queue, [1, 2, 3, 4, 5]);
  assert.deepEqual(await users({ queue }, { skip: 2, take: 2 }), [3, 4]);
  assert.deepEqual(await users({ queue }, { cursor: { id: second.id }, take: 2 }), [2, 3]);
  assert.equal(await prisma.job.count({ where: { queue } }), 5);
});

test('updates and deletes', async ({ name: queue }) => {
  const [first, second] = await enqueue(queue, [1, 2, 3]);
  const cancelled = await prisma.job.update({
    where: { id: first.id },
    data: { status: 'cancelled' },
  });
  assert.equal(cancelled.status, 'cancelled');
  const raise = { where: { queue, status: 'ready' }, data: { priority: { increment: 2 } } };
  assert.deepEqual(await prisma.job.updateMany(raise), { count: 2 });
  await prisma.job.delete({ where: { id: second.id } });
  assert.deepEqual(await prisma.job.deleteMany({ where: { queue, priority: 2 }, limit: 5 }), {
    count: 1,
  });
  assert.deepEqual(await users({ queue }), [1]);
});

// Prisma has no type for an interval, and no row lock, so these two are raw SQL.
test('reads an interval', async ({ name: queue }) => {
  await prisma.$executeRaw`INSERT INTO jobs (queue, type, timeout) VALUES (${queue}, 'email', ${'90 seconds'})`;
  const rows = await prisma.$queryRaw`SELECT timeout::text FROM jobs WHERE queue = ${queue}`;
  assert.deepEqual(rows, [{ timeout: '00:01:30' }]);
});

test('loses no update under a row lock', async ({ name: queue }) => {
  const [{ id }] = await enqueue(queue, [1]);
  // Its own limits, of 2 s and 5 s, are too short for a busy machine.
  const patience = { maxWait: 60_000, timeout: 60_000 };
  const raise = () =>
    prisma.$transaction(async (transaction) => {
      const [{ priority }] =
        await transaction.$queryRaw`SELECT priority FROM jobs WHERE id = ${id} FOR UPDATE`;
      await transaction.job.update({ where: { id }, data: { priority: priority + 1 } });
    }, patience);
  await Promise.all([raise(), raise(), raise(), raise()]);
  assert.equal((await prisma.job.findUnique({ where: { id } })).priority, 4);
});
