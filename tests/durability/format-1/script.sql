CREATE USER ada PASSWORD 'secret';
CREATE USER bo PASSWORD 'other' IN ROLE worker, reader;
SET application_name = 'sample';
INSERT INTO queues VALUES ('paced', false, '2020-01-01Z', 9, 1, '1 day', true, '2 days', '3 days');
INSERT INTO strand_rules VALUES ('account:\d+', 5, 100, '1 hour', -1);
INSERT INTO crons VALUES ('report', '30 9 * * MON', 'Europe/Paris', 'q', 't', '[1]', 2, 's', 'k', '1 min', 3);
INSERT INTO jobs (queue, type) VALUES ('paced', 'first'), ('paced', 'second');
INSERT INTO jobs (type, payload, strand) VALUES ('leased', '{"é": 1.50}', 'account:1');
INSERT INTO jobs (type, payload, unique_key, unique_while) VALUES ('completed', to_jsonb(repeat('p', 1100)), 'kept', 'exists');
INSERT INTO jobs (type, backoff_jitter) VALUES ('retrying', '0'), ('dead', '0'), ('yielded', '0'), ('lost', '0'), ('deleted', '0');
SELECT id FROM jobs WHERE type <> 'lost' LIMIT 100 FOR TAKE LEASE '1 day';
SELECT ack(receipt, to_jsonb(repeat('r', 1100))) FROM jobs WHERE type = 'completed';
SELECT fail(receipt, 'timed out', 'at send.rs:7') FROM jobs WHERE type = 'retrying';
SELECT touch(receipt, to_jsonb(repeat('c', 1100))) FROM jobs WHERE type = 'leased';
-- restore
SELECT bury(receipt, repeat('e', 1100)) FROM jobs WHERE type = 'dead';
SELECT yield(receipt, '{"page": 2}', '1 hour') FROM jobs WHERE type = 'yielded';
BEGIN; SELECT id FROM jobs WHERE type = 'lost' FOR TAKE; ROLLBACK;
DELETE FROM jobs WHERE type = 'deleted';
INSERT INTO jobs (queue, type, priority, run_at, max_attempts, backoff_base, backoff_exponent, timeout, unique_key, unique_while)
    VALUES ('q', 'scheduled', -7, 'infinity', 2, '1 mon 2 days 3 s', 1.5, '5 min', 'waiting', 'queued');
INSERT INTO jobs (type) VALUES ('cancelled');
UPDATE jobs SET status = 'cancelled', priority = 3 WHERE type = 'cancelled';
