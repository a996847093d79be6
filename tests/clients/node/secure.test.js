// Logging in by password over verified TLS.

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import pg from 'pg';
import postgres4 from 'postgres';
import postgres3 from 'postgres3';

const ENQUEUE = "INSERT INTO jobs (type) VALUES ('email') RETURNING status, current_user AS login";

async function enqueueWithPg(url, options) {
  const client = new pg.Client({ connectionString: url.href, ...options });
  await client.connect();
  const { rows } = await client.query(ENQUEUE).finally(() => client.end());
  return rows[0];
}

async function enqueueWithPostgresJs(postgres, url, options) {
  // postgres.js reads no sslrootcert file, and would send the name to the server as a setting.
  const ca = readFileSync(url.searchParams.get('sslrootcert'));
  const sql = postgres(url.href.replace(url.search, ''), { ssl: { ca }, ...options });
  const [row] = await sql.unsafe(ENQUEUE).finally(() => sql.end({ timeout: 5 }));
  return row;
}

const drivers = {
  pg: (url) => enqueueWithPg(url),
  'pg with channel binding': (url) => enqueueWithPg(url, { enableChannelBinding: true }),
  'postgres.js 3': (url) => enqueueWithPostgresJs(postgres3, url),
  'postgres.js 4': (url) => enqueueWithPostgresJs(postgres4, url),
  'postgres.js 4 requiring channel binding': (url) =>
    enqueueWithPostgresJs(postgres4, url, { channel_binding: 'require' }),
};

for (const [name, enqueue] of Object.entries(drivers)) {
  test(`${name} logs in`, async () => {
    const url = new URL(process.env.JOBWIRE_URL);
    assert.deepEqual(await enqueue(url), { status: 'ready', login: 'jobwire' });
  });

  test(`${name} is refused with a wrong password`, async () => {
    const url = new URL(process.env.JOBWIRE_URL);
    url.password = 'wrong';
    await assert.rejects(enqueue(url), { code: '28P01' });
  });
}
