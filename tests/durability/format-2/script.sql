INSERT INTO job_types VALUES ('ship', true, NULL, 2, 10, '1 day');
INSERT INTO strand_rules (pattern, ordered, halt_on_dead) VALUES ('hook', true, true);
UPDATE crons SET meta = '{"team": "ops"}', expires_after = '1 hour';
INSERT INTO jobs (queue, type, strand, meta, expires_at) VALUES ('hooks', 'halting', 'hook', '[1]', NULL), ('hooks', 'halted', 'hook', NULL, '2030-01-01Z');
SELECT bury(receipt, 'refused', 'at hook.rs:1') FROM jobs WHERE queue = 'hooks' FOR TAKE;
INSERT INTO queues (name, keep_completed) VALUES ('orders', '0');
INSERT INTO jobs (queue, flow, type, after, run_if) VALUES ('orders', 'order:7', 'charge', NULL, DEFAULT),
    ('orders', 'order:7', 'pack', NULL, DEFAULT), ('orders', 'order:7', 'ship', '{charge,pack}', DEFAULT),
    ('orders', 'order:7', 'refund', '{ship,@approved}', 'failed'), ('orders', 'order:7', 'repack', '{pack}', 'failed'),
    ('orders', 'order:7', 'close', NULL, 'finished');
SELECT ack(receipt) FROM jobs WHERE type = 'pack' FOR TAKE;
SELECT bury(receipt) FROM jobs WHERE type = 'charge' FOR TAKE;
SELECT yield(receipt, after => '{refund}') FROM jobs WHERE type = 'close' FOR TAKE;
SELECT signal('order:8', 'approved', '{"by": "ada"}');
CREATE DATABASE shop;
GRANT operator ON DATABASE shop TO ada;
