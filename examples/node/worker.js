// A streaming worker that SIGTERM or Ctrl-C stops cleanly: npm ci && node worker.js

import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';

/** @typedef {{id: number, receipt: string, payload: {to?: string} | null}} Job */

const SERVER_URL = process.env.JOBWIRE_URL ?? 'postgres://app@127.0.0.1:7432/jobs';
const CONCURRENCY = 8;
// More than can run, so that the next job is already here when one ends.
const PREFETCH = 32;
// A live server sends a heartbeat after 3 s of silence.
const SILENCE_MS = 10_000;

/** @param {Job} job */
async function sendEmail(job) {
  const address = job.payload?.to;
  if (!address) throw new Error('the job has no address');
  await sleep(5);
  console.log(`sent to ${address}`);
}

/** @type {Job[]} */
const waiting = [];
/** @type {string[]} */
const acks = [];
/** @type {{receipt: string, error: unknown}[]} */
const failures = [];
let running = 0;
let stopping = false;
let wake = () => {};

function startJobs() {
  if (stopping) return;
  for (const job of waiting.splice(0, CONCURRENCY - running)) {
    running += 1;
    sendEmail(job)
      .then(
        () => acks.push(job.receipt),
        (error) => failures.push({ receipt: job.receipt, error }),
      )
      .finally(() => {
        running -= 1;
        startJobs();
        wake();
      });
  }
}

/** Works over one connection. Returns after a clean stop, and throws if the connection fails. */
async function serve() {
  const client = new pg.Client(SERVER_URL);
  /** @type {Error | undefined} */
  let broken;
  // Unlike client.end(), this does not wait for a server that may be dead.
  /** @type {(reason?: Error) => void} */
  const hangUp = (reason) => client.connection.stream.destroy(reason);
  const watchdog = setTimeout(() => hangUp(new Error('the server is silent')), SILENCE_MS);

  client.on('error', (error) => {
    broken ??= error;
    wake();
  });
  client.on('notification', ({ channel, payload }) => {
    watchdog.refresh();
    if (channel === 'heartbeat' || !payload) return;
    waiting.push(JSON.parse(payload));
    startJobs();
  });

  /** @type {(text: string, values?: unknown[]) => Promise<void>} */
  const query = async (text, values) => {
    await client.query(text, values);
    watchdog.refresh();
  };

  // Acks that gather while one statement is under way share the next.
  const settleOrWait = async () => {
    if (broken) throw broken;
    if (acks.length + failures.length === 0) await new Promise((go) => (wake = () => go(null)));
    if (acks.length > 0) await query('SELECT ack_all($1)', [acks.splice(0)]);
    for (const { receipt, error } of failures.splice(0)) {
      const backtrace = error instanceof Error ? error.stack : null;
      await query('SELECT fail($1, $2, $3)', [receipt, String(error), backtrace]);
    }
  };

  try {
    await client.connect();
    await query(`SET jobwire.prefetch = ${PREFETCH}; LISTEN heartbeat; LISTEN "jobs:emails"`);
    while (!stopping) await settleOrWait();

    await query('UNLISTEN "jobs:emails"');
    while (running + acks.length + failures.length > 0) await settleOrWait();
    // Hands back the jobs that never started, so that they do not count as lost.
    await query('SELECT release_all()');
    await client.end();
  } finally {
    clearTimeout(watchdog);
    hangUp();
    // The server gives this connection's jobs to others.
    waiting.length = 0;
  }
}

for (const signal of ['SIGTERM', 'SIGINT']) {
  process.on(signal, () => {
    stopping = true;
    wake();
  });
}

while (!stopping) {
  try {
    await serve();
  } catch (error) {
    console.error(`connection failed: ${error}`);
    await sleep(1000);
  }
}
