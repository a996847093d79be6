-- What Apache Superset 6.1.0 sent, through SQLAlchemy 1.4.54 and psycopg2, to add the database,
-- make datasets and draw charts. Repeats are left out. 16400 is jobs, and 16440 is job_history.

-- Connecting.
BEGIN;

SELECT t.oid, typarray FROM pg_type t JOIN pg_namespace ns ON typnamespace = ns.oid WHERE typname = 'hstore';
-- no rows

ROLLBACK;

select pg_catalog.version();
-- like: PostgreSQL 18.

select current_schema();
-- row: public

show transaction isolation level;
-- row: read committed

show standard_conforming_strings;
-- row: on

SELECT 1;
-- row: 1

-- Listing schemas, databases, tables and views.
SELECT nspname FROM pg_namespace WHERE nspname NOT LIKE 'pg_%' ORDER BY nspname;
-- row: information_schema
-- row: public

SELECT datname FROM pg_database WHERE datistemplate = false;
-- row: jobs

SELECT c.relname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE n.nspname = 'public' AND
  c.relkind in ('r', 'p');
-- has: jobs
-- has: job_history
-- has: queue_stats
-- lacks: failed_jobs

SELECT c.relname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE n.nspname = 'public' AND
  c.relkind = 'f';
-- no rows

SELECT c.relname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE n.nspname = 'public' AND
  c.relkind IN ('v', 'm');
-- has: failed_jobs
-- lacks: jobs

-- Describing jobs.
SELECT c.oid FROM pg_catalog.pg_class c LEFT JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace WHERE
  (n.nspname = 'public') AND c.relname = 'jobs' AND c.relkind in ('r', 'v', 'm', 'f', 'p');
-- row: 16400

SELECT a.attname, pg_catalog.format_type(a.atttypid, a.atttypmod), ( SELECT pg_catalog.pg_get_expr(d.adbin,
  d.adrelid) FROM pg_catalog.pg_attrdef d WHERE d.adrelid = a.attrelid AND d.adnum = a.attnum AND a.atthasdef
  ) AS DEFAULT, a.attnotnull, a.attrelid as table_oid, pgd.description as comment, a.attgenerated as
  generated, (SELECT json_build_object( 'always', a.attidentity = 'a', 'start', s.seqstart, 'increment',
  s.seqincrement, 'minvalue', s.seqmin, 'maxvalue', s.seqmax, 'cache', s.seqcache, 'cycle', s.seqcycle) FROM
  pg_catalog.pg_sequence s JOIN pg_catalog.pg_class c on s.seqrelid = c."oid" WHERE c.relkind = 'S' AND
  a.attidentity != '' AND s.seqrelid = pg_catalog.pg_get_serial_sequence( a.attrelid::regclass::text,
  a.attname )::regclass::oid ) as identity_options FROM pg_catalog.pg_attribute a LEFT JOIN
  pg_catalog.pg_description pgd ON ( pgd.objoid = a.attrelid AND pgd.objsubid = a.attnum) WHERE a.attrelid =
  16400 AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum;
-- has: id | bigint | t
-- has: payload | jsonb | '{}'::jsonb | t
-- has: timeout | interval | NULL | f

SELECT t.typname as "name", pg_catalog.format_type(t.typbasetype, t.typtypmod) as "attype", not t.typnotnull
  as "nullable", t.typdefault as "default", pg_catalog.pg_type_is_visible(t.oid) as "visible", n.nspname as
  "schema" FROM pg_catalog.pg_type t LEFT JOIN pg_catalog.pg_namespace n ON n.oid = t.typnamespace WHERE
  t.typtype = 'd';
-- no rows

SELECT t.typname as "name", pg_catalog.pg_type_is_visible(t.oid) as "visible", n.nspname as "schema",
  e.enumlabel as "label" FROM pg_catalog.pg_type t LEFT JOIN pg_catalog.pg_namespace n ON n.oid =
  t.typnamespace LEFT JOIN pg_catalog.pg_enum e ON t.oid = e.enumtypid WHERE t.typtype = 'e' ORDER BY
  "schema", "name", e.oid;
-- no rows

SELECT a.attname FROM pg_attribute a JOIN ( SELECT unnest(ix.indkey) attnum, generate_subscripts(ix.indkey, 1)
  ord FROM pg_index ix WHERE ix.indrelid = 16400 AND ix.indisprimary ) k ON a.attnum=k.attnum WHERE a.attrelid
  = 16400 ORDER BY k.ord;
-- row: id

SELECT conname FROM pg_catalog.pg_constraint r WHERE r.conrelid = 16400 AND r.contype = 'p' ORDER BY 1;
-- row: jobs_pkey

SELECT r.conname, pg_catalog.pg_get_constraintdef(r.oid, true) as condef, n.nspname as conschema FROM
  pg_catalog.pg_constraint r, pg_namespace n, pg_class c WHERE r.conrelid = 16400 AND r.contype = 'f' AND
  c.oid = confrelid AND n.oid = c.relnamespace ORDER BY 1;
-- no rows

SELECT i.relname as relname, ix.indisunique, ix.indexprs, a.attname, a.attnum, c.conrelid, ix.indkey::varchar,
  ix.indoption::varchar, i.reloptions, am.amname, pg_get_expr(ix.indpred, ix.indrelid), ix.indnkeyatts as
  indnkeyatts FROM pg_class t join pg_index ix on t.oid = ix.indrelid join pg_class i on i.oid = ix.indexrelid
  left outer join pg_attribute a on t.oid = a.attrelid and a.attnum = ANY(ix.indkey) left outer join
  pg_constraint c on (ix.indrelid = c.conrelid and ix.indexrelid = c.conindid and c.contype in ('p', 'u',
  'x')) left outer join pg_am am on i.relam = am.oid WHERE t.relkind IN ('r', 'v', 'f', 'm', 'p') and t.oid =
  16400 and ix.indisprimary = 'f' ORDER BY t.relname, i.relname;
-- no rows

SELECT pgd.description as table_comment FROM pg_catalog.pg_description pgd WHERE pgd.objsubid = 0 AND
  pgd.objoid = 16400;
-- like: Every job.

SELECT cons.conname as name, cons.conkey as key, a.attnum as col_num, a.attname as col_name FROM
  pg_catalog.pg_constraint cons join pg_attribute a on cons.conrelid = a.attrelid AND a.attnum =
  ANY(cons.conkey) WHERE cons.conrelid = 16400 AND cons.contype = 'u';
-- no rows

SELECT cons.conname as name, pg_get_constraintdef(cons.oid) as src FROM pg_catalog.pg_constraint cons WHERE
  cons.conrelid = 16400 AND cons.contype = 'c';
-- has: jobs_max_attempts_check | CHECK ((max_attempts >= 1))

-- Making a dataset of job_history.
select relname from pg_class c join pg_namespace n on n.oid=c.relnamespace where n.nspname='public' and
  relname='job_history';
-- row: job_history

SELECT c.oid FROM pg_catalog.pg_class c LEFT JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace WHERE
  (n.nspname = 'public') AND c.relname = 'job_history' AND c.relkind in ('r', 'v', 'm', 'f', 'p');
-- row: 16440

SELECT a.attname, pg_catalog.format_type(a.atttypid, a.atttypmod), ( SELECT pg_catalog.pg_get_expr(d.adbin,
  d.adrelid) FROM pg_catalog.pg_attrdef d WHERE d.adrelid = a.attrelid AND d.adnum = a.attnum AND a.atthasdef
  ) AS DEFAULT, a.attnotnull, a.attrelid as table_oid, pgd.description as comment, a.attgenerated as
  generated, (SELECT json_build_object( 'always', a.attidentity = 'a', 'start', s.seqstart, 'increment',
  s.seqincrement, 'minvalue', s.seqmin, 'maxvalue', s.seqmax, 'cache', s.seqcache, 'cycle', s.seqcycle) FROM
  pg_catalog.pg_sequence s JOIN pg_catalog.pg_class c on s.seqrelid = c."oid" WHERE c.relkind = 'S' AND
  a.attidentity != '' AND s.seqrelid = pg_catalog.pg_get_serial_sequence( a.attrelid::regclass::text,
  a.attname )::regclass::oid ) as identity_options FROM pg_catalog.pg_attribute a LEFT JOIN
  pg_catalog.pg_description pgd ON ( pgd.objoid = a.attrelid AND pgd.objsubid = a.attnum) WHERE a.attrelid =
  16440 AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum;
-- has: minute | timestamp with time zone
-- has: queue | text
-- has: completed | bigint
-- has: wait_seconds | double precision
-- lacks: payload

SELECT a.attname FROM pg_attribute a JOIN ( SELECT unnest(ix.indkey) attnum, generate_subscripts(ix.indkey, 1)
  ord FROM pg_index ix WHERE ix.indrelid = 16440 AND ix.indisprimary ) k ON a.attnum=k.attnum WHERE a.attrelid
  = 16440 ORDER BY k.ord;
-- no rows

-- Time series by minute, 5 minutes, day and week.
set search_path = "public";

SELECT DATE_TRUNC('MINUTE', minute) AS minute, queue AS queue, SUM(enqueued) AS enqueued, SUM(completed) AS
  completed FROM public.job_history WHERE minute >= TO_TIMESTAMP('2020-01-01 00:00:00.000000',
  'YYYY-MM-DD HH24:MI:SS.US') AND minute < TO_TIMESTAMP('2200-01-01 00:00:00.000000',
  'YYYY-MM-DD HH24:MI:SS.US') GROUP BY DATE_TRUNC('MINUTE', minute), queue ORDER BY enqueued DESC LIMIT 10000;
-- total: enqueued = 6
-- total: completed = 3

SELECT DATE_TRUNC('HOUR', minute) + INTERVAL '5 MINUTES' * FLOOR(EXTRACT(MINUTE FROM minute) / 5) AS minute,
  queue AS queue, SUM(enqueued) AS enqueued, SUM(completed) AS completed FROM public.job_history WHERE minute
  >= TO_TIMESTAMP('2020-01-01 00:00:00.000000', 'YYYY-MM-DD HH24:MI:SS.US') AND minute <
  TO_TIMESTAMP('2200-01-01 00:00:00.000000', 'YYYY-MM-DD HH24:MI:SS.US') GROUP BY DATE_TRUNC('HOUR', minute) +
  INTERVAL '5 MINUTES' * FLOOR(EXTRACT(MINUTE FROM minute) / 5), queue ORDER BY enqueued DESC LIMIT 10000;
-- total: enqueued = 6
-- total: completed = 3

SELECT DATE_TRUNC('DAY', minute) AS minute, queue AS queue, SUM(enqueued) AS enqueued, SUM(completed) AS
  completed FROM public.job_history WHERE minute >= TO_TIMESTAMP('2020-01-01 00:00:00.000000',
  'YYYY-MM-DD HH24:MI:SS.US') AND minute < TO_TIMESTAMP('2200-01-01 00:00:00.000000',
  'YYYY-MM-DD HH24:MI:SS.US') GROUP BY DATE_TRUNC('DAY', minute), queue ORDER BY enqueued DESC LIMIT 10000;
-- total: enqueued = 6
-- total: completed = 3

SELECT DATE_TRUNC('WEEK', minute) AS minute, queue AS queue, SUM(enqueued) AS enqueued, SUM(completed) AS
  completed FROM public.job_history WHERE minute >= TO_TIMESTAMP('2020-01-01 00:00:00.000000',
  'YYYY-MM-DD HH24:MI:SS.US') AND minute < TO_TIMESTAMP('2200-01-01 00:00:00.000000',
  'YYYY-MM-DD HH24:MI:SS.US') GROUP BY DATE_TRUNC('WEEK', minute), queue ORDER BY enqueued DESC LIMIT 10000;
-- total: enqueued = 6
-- total: completed = 3

-- Only the busiest series.
SELECT DATE_TRUNC('HOUR', minute) AS minute, queue AS queue, SUM(enqueued) AS enqueued FROM public.job_history
  JOIN ( SELECT queue AS queue__, SUM(enqueued) AS mme_inner__ FROM public.job_history WHERE minute >=
  TO_TIMESTAMP('2020-01-01 00:00:00.000000', 'YYYY-MM-DD HH24:MI:SS.US') AND minute <
  TO_TIMESTAMP('2200-01-01 00:00:00.000000', 'YYYY-MM-DD HH24:MI:SS.US') GROUP BY queue ORDER BY SUM(enqueued)
  DESC LIMIT 1 ) AS series_limit ON queue = queue__ WHERE minute >= TO_TIMESTAMP('2020-01-01 00:00:00.000000',
  'YYYY-MM-DD HH24:MI:SS.US') AND minute < TO_TIMESTAMP('2200-01-01 00:00:00.000000',
  'YYYY-MM-DD HH24:MI:SS.US') GROUP BY DATE_TRUNC('HOUR', minute), queue ORDER BY enqueued DESC LIMIT 10000;
-- total: enqueued = 4
-- lacks: reports

-- A filter's choices.
SELECT DISTINCT queue AS column_values FROM public.job_history LIMIT 10000;
-- has: emails
-- has: reports

-- Time series of jobs, by 30 seconds, 5 minutes and quarter.
SELECT DATE_TRUNC('MINUTE', run_at) + INTERVAL '30 SECONDS' * FLOOR(EXTRACT(SECOND FROM run_at) / 30) AS
  run_at, COUNT(*) AS count FROM public.jobs WHERE run_at >= TO_TIMESTAMP('2024-03-01 00:00:00.000000',
  'YYYY-MM-DD HH24:MI:SS.US') AND run_at < TO_TIMESTAMP('2024-04-01 00:00:00.000000',
  'YYYY-MM-DD HH24:MI:SS.US') GROUP BY DATE_TRUNC('MINUTE', run_at) + INTERVAL '30 SECONDS' *
  FLOOR(EXTRACT(SECOND FROM run_at) / 30) ORDER BY count DESC LIMIT 10000;
-- has: 2024-03-04 10:03:00+00 | 1
-- total: count = 4

SELECT DATE_TRUNC('HOUR', run_at) + INTERVAL '5 MINUTES' * FLOOR(EXTRACT(MINUTE FROM run_at) / 5) AS run_at,
  COUNT(*) AS count FROM public.jobs WHERE run_at >= TO_TIMESTAMP('2024-03-01 00:00:00.000000',
  'YYYY-MM-DD HH24:MI:SS.US') AND run_at < TO_TIMESTAMP('2024-04-01 00:00:00.000000',
  'YYYY-MM-DD HH24:MI:SS.US') GROUP BY DATE_TRUNC('HOUR', run_at) + INTERVAL '5 MINUTES' *
  FLOOR(EXTRACT(MINUTE FROM run_at) / 5) ORDER BY count DESC LIMIT 10000;
-- has: 2024-03-04 10:00:00+00 | 2
-- has: 2024-03-04 10:05:00+00 | 1
-- total: count = 4

SELECT DATE_TRUNC('QUARTER', run_at) AS run_at, COUNT(*) AS count FROM public.jobs WHERE run_at >=
  TO_TIMESTAMP('2024-03-01 00:00:00.000000', 'YYYY-MM-DD HH24:MI:SS.US') AND run_at <
  TO_TIMESTAMP('2024-04-01 00:00:00.000000', 'YYYY-MM-DD HH24:MI:SS.US') GROUP BY DATE_TRUNC('QUARTER',
  run_at) ORDER BY count DESC LIMIT 10000;
-- row: 2024-01-01 00:00:00+00 | 4

-- Sample rows.
SELECT id AS id, queue AS queue, type AS type, payload AS payload, priority AS priority, status AS status,
  run_at AS run_at, attempts AS attempts, max_attempts AS max_attempts, backoff_base AS backoff_base,
  backoff_exponent AS backoff_exponent, backoff_jitter AS backoff_jitter, timeout AS timeout, losses AS
  losses, unique_key AS unique_key, unique_while AS unique_while, strand AS strand, stage AS stage, checkpoint
  AS checkpoint, result AS result, receipt AS receipt, worker AS worker, last_error AS last_error, created_at
  AS created_at, taken_at AS taken_at, finished_at AS finished_at FROM public.jobs LIMIT 100;
-- has: emails | reminder | dead | 00:00:15 | bounced
-- total: priority = 10

-- A dataset made of a query.
SELECT run_at, payload ->> 'plan' AS plan FROM jobs LIMIT 1;
-- like: 2024-

SELECT DATE_TRUNC('MONTH', run_at) AS run_at, plan AS plan, COUNT(*) AS count FROM ( SELECT run_at, payload
  ->> 'plan' AS plan FROM jobs ) AS virtual_table WHERE run_at >= TO_TIMESTAMP('2020-01-01 00:00:00.000000',
  'YYYY-MM-DD HH24:MI:SS.US') AND run_at < TO_TIMESTAMP('2200-01-01 00:00:00.000000',
  'YYYY-MM-DD HH24:MI:SS.US') GROUP BY DATE_TRUNC('MONTH', run_at), plan ORDER BY count DESC LIMIT 10000;
-- has: 2024-03-01 00:00:00+00 | pro | 2
-- has: 2024-04-01 00:00:00+00 | free | 1
-- total: count = 6

-- SQL Lab.
SELECT queue, ready FROM queue_stats ORDER BY 1 LIMIT 1001;
-- row: emails | 1
-- row: reports | 1
