-- A day in a small web shop, to try the dashboard and the reports on. Run it on a new server:
--
--   psql -h 127.0.0.1 -p 7432 -q -o /dev/null -f sql/demo.sql
--
-- It plays the workers' part too. Each take names its jobs, so it leaves any others alone.

SET application_name = 'shop-worker';

INSERT INTO queues (name, max_in_flight, rate_limit, rate_period, fair) VALUES
  ('orders',   100,  NULL, DEFAULT, false),
  ('emails',   NULL, 6000, '1 min', false),
  ('webhooks', NULL, NULL, DEFAULT, true)
ON CONFLICT DO NOTHING;

INSERT INTO strand_rules (pattern, max_in_flight, ordered, halt_on_dead) VALUES
  ('ledger:.*', NULL, true,  true),
  ('hook:.*',   2,    false, false)
ON CONFLICT DO NOTHING;

INSERT INTO crons (name, schedule, time_zone, queue, type, payload) VALUES
  ('Abandoned carts', '0 10,18 * * *',    'Europe/Paris', 'emails',  'cart_reminder', '{"idle_hours": 6}'),
  ('Sales report',    '30 7 * * MON-FRI', 'Europe/Paris', 'reports', 'sales_report',  '{"days": 1}'),
  ('Sitemap',         '@weekly',          'UTC',          'reports', 'build_sitemap', '{}')
ON CONFLICT DO NOTHING;

-- Orders. Each ships once it is charged and packed, and is refunded if it cannot be.
INSERT INTO jobs (queue, flow, type, after, run_if, payload, meta)
SELECT 'orders', 'order:' || n, step, after::text[], run_if,
       jsonb_build_object('order', n, 'customer', jsonb_build_object('id', 300 + n * 7 % 90, 'email', 'customer' || 300 + n * 7 % 90 || '@example.com'),
                         'total', round(19.9 + n * 37 % 240, 2), 'currency', 'EUR',
                         'country', (ARRAY['FR', 'DE', 'NL', 'ES'])[1 + n % 4]),
       jsonb_build_object('trace_id', left(md5('order' || n), 16))
FROM generate_series(1001, 1060) AS n,
     (VALUES (1, 'charge',       NULL,            'completed'),
             (2, 'pack',         NULL,            'completed'),
             (3, 'ship',         '{charge,pack}', 'completed'),
             (4, 'send_receipt', '{ship}',        'completed'),
             (5, 'refund',       '{ship}',        'failed')) AS steps (place, step, after, run_if)
ORDER BY n, place;

SELECT bury(receipt, 'OutOfStock: no unit of SKU ' || 4400 + (payload ->> 'order')::int % 50 || ' in the warehouse',
            E'File "shop/warehouse.py", line 58, in reserve\n    raise OutOfStock(sku)\nFile "shop/jobs/pack.py", line 21, in run\n    warehouse.reserve(line.sku, line.quantity)')
FROM jobs WHERE queue = 'orders' AND type = 'pack' AND (payload ->> 'order')::int % 14 = 7 LIMIT 60 FOR TAKE;
SELECT ack(receipt, jsonb_build_object('charge', 'ch_' || left(md5(flow), 10)))
FROM jobs WHERE queue = 'orders' AND type = 'charge' LIMIT 58 FOR TAKE;
SELECT ack(receipt) FROM jobs WHERE queue = 'orders' AND type = 'pack' LIMIT 50 FOR TAKE;
SELECT ack(receipt, jsonb_build_object('tracking', upper(left(md5(flow), 12))))
FROM jobs WHERE queue = 'orders' AND type = 'ship' LIMIT 46 FOR TAKE;
SELECT ack(receipt) FROM jobs WHERE queue = 'orders' AND type IN ('send_receipt', 'refund') LIMIT 47 FOR TAKE;
SELECT id FROM jobs WHERE queue = 'orders' LIMIT 5 FOR TAKE LEASE '1 hour';

-- A catalogue import that fans out, and waits for someone's approval before it is published.
INSERT INTO jobs (queue, flow, type, after, run_if, payload) VALUES
  ('images', 'catalogue:spring', 'download',     NULL,                       DEFAULT,  '{"url": "https://supplier.example/spring.csv"}'),
  ('images', 'catalogue:spring', 'resize_photo', '{download}',               DEFAULT,  '{"sku": 4400}'),
  ('images', 'catalogue:spring', 'check_prices', '{download}',               DEFAULT,  '{}'),
  ('images', 'catalogue:spring', 'publish',      '{resize_photo,check_prices,@approved}', DEFAULT, '{}'),
  ('images', 'catalogue:spring', 'alert_buyer',  '{publish}',                'failed', '{}');
INSERT INTO jobs (queue, flow, type, after, payload)
SELECT 'images', 'catalogue:spring', 'resize_photo', '{download}', jsonb_build_object('sku', 4400 + n, 'widths', ARRAY[320, 640, 1280])
FROM generate_series(1, 119) AS n;
SELECT ack(receipt) FROM jobs WHERE flow = 'catalogue:spring' AND type = 'download' FOR TAKE;
SELECT ack(receipt) FROM jobs WHERE flow = 'catalogue:spring' LIMIT 84 FOR TAKE;
UPDATE queues SET max_in_flight = 4 WHERE name = 'images';
SELECT touch(receipt, '{"widths_done": 2, "of": 3}') FROM jobs WHERE queue = 'images' LIMIT 4 FOR TAKE LEASE '1 hour';

-- Mail. Most of it goes through.
INSERT INTO jobs (queue, type, max_attempts, backoff_base, payload)
SELECT 'emails', (ARRAY['welcome_email', 'password_reset', 'back_in_stock'])[1 + n % 3], 5, '40 min',
       jsonb_build_object('to', 'customer' || n || '@example.com', 'locale', (ARRAY['fr', 'de', 'nl', 'es'])[1 + n % 4])
FROM generate_series(300, 899) AS n;
SELECT bury(receipt, 'SMTPRecipientsRefused: 550 no mailbox for user ' || id)
FROM jobs WHERE queue = 'emails' AND type = 'welcome_email' AND id % 29 = 0 LIMIT 50 FOR TAKE;
SELECT fail(receipt, 'TimeoutError: mail.example.com gave no reply in 30000 ms')
FROM jobs WHERE queue = 'emails' AND type = 'back_in_stock' AND id % 17 = 0 LIMIT 50 FOR TAKE;
SELECT ack(receipt) FROM jobs WHERE queue = 'emails' LIMIT 565 FOR TAKE;
INSERT INTO jobs (queue, type, run_at, unique_key, payload)
SELECT 'emails', 'review_request', now() + n % 1000 * interval '95 min', 'review:' || n, jsonb_build_object('order', n)
FROM generate_series(1001, 1040) AS n
ON CONFLICT DO NOTHING;

-- The books are kept in order, and one account's are stuck behind a bad entry.
INSERT INTO jobs (queue, type, strand, payload)
SELECT 'ledger', 'post_entry', 'ledger:' || (ARRAY['eur', 'gbp'])[1 + n % 2], jsonb_build_object('entry', 7000 + n, 'amount', n * 1250)
FROM generate_series(1, 8) AS n;
SELECT bury(receipt, 'UnbalancedEntry: debits exceed credits by 0.01') FROM jobs WHERE strand = 'ledger:gbp' FOR TAKE;
SELECT ack(receipt) FROM jobs WHERE strand = 'ledger:eur' FOR TAKE;

-- No worker has been started for the reports.
INSERT INTO jobs (queue, type, run_at, payload) VALUES
  ('reports', 'sales_report', now() - interval '47 min', '{"days": 1}'),
  ('reports', 'stock_report', now() - interval '12 min', '{"warehouse": "north"}');

-- Webhooks. One partner's endpoint is down.
INSERT INTO jobs (queue, type, strand, backoff_base, payload)
SELECT 'webhooks', 'deliver_webhook', 'hook:' || host || ':' || n % 20, '25 min',
       jsonb_build_object('url', 'https://' || host || '.example/hooks', 'event', 'order.paid', 'order', n)
FROM generate_series(1021, 1060) AS n, unnest(ARRAY['courier', 'accounts']) AS host;
SELECT fail(receipt, 'HTTPError: HTTP 503 from courier.example for order ' || (payload ->> 'order'),
            E'File "shop/http.py", line 33, in post\n    response.raise_for_status()\nFile "shop/jobs/webhooks.py", line 14, in run\n    http.post(payload["url"], json=body)')
FROM jobs WHERE queue = 'webhooks' AND strand LIKE 'hook:courier:%' LIMIT 36 FOR TAKE;
SELECT ack(receipt) FROM jobs WHERE queue = 'webhooks' AND strand LIKE 'hook:accounts:%' LIMIT 39 FOR TAKE;
