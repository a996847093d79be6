// Enqueues emails in one statement: npm ci && node producer.js [count]

import pg from 'pg';

const count = Number(process.argv[2] ?? 10);
if (!Number.isSafeInteger(count) || count < 0) throw new Error('usage: producer.js [count]');

/** @type {{to: string}[]} */
const payloads = Array.from({ length: count }, (_, n) => ({ to: `user${n + 1}@example.com` }));

const client = new pg.Client(process.env.JOBWIRE_URL ?? 'postgres://app@127.0.0.1:7432/jobs');
await client.connect();
try {
  const { rowCount } = await client.query(
    "INSERT INTO jobs (queue, type, payload) SELECT 'emails', 'email', unnest($1::jsonb[])",
    [payloads],
  );
  console.log(`enqueued ${rowCount} jobs`);
} finally {
  await client.end();
}
