-- Queries of the kinds that Grafana's PostgreSQL data source sends, written for this test.

-- The settings page finds the version, and whether TimescaleDB is there.
SELECT current_setting('server_version_num')::int/100 AS version;
-- row: 1800

SELECT extversion FROM pg_extension WHERE extname = 'timescaledb';
-- no rows

-- The query builder offers schemas, tables and columns.
SELECT schema_name AS "name" FROM information_schema.schemata
WHERE schema_name NOT IN ('pg_catalog', 'pg_toast', 'information_schema') ORDER BY schema_name;
-- row: pgmq
-- row: public

-- A table on the search path is offered by its bare name, and before the others.
SELECT CASE WHEN quote_ident(table_schema) IN (
         SELECT CASE WHEN trim(path[n]) = '"$user"' THEN user ELSE trim(path[n]) END
         FROM generate_series(array_lower(string_to_array(current_setting('search_path'), ','), 1),
                              array_upper(string_to_array(current_setting('search_path'), ','), 1)) AS n,
              string_to_array(current_setting('search_path'), ',') path)
       THEN quote_ident(table_name) ELSE quote_ident(table_schema) || '.' || quote_ident(table_name) END AS "table"
FROM information_schema.tables
WHERE table_name IN ('job_history', 'failed_jobs', 'columns')
ORDER BY CASE WHEN quote_ident(table_schema) IN (
           SELECT trim(path[n])
           FROM generate_series(1, 2) AS n, string_to_array(current_setting('search_path'), ',') path)
         THEN 0 ELSE 1 END, 1;
-- row: failed_jobs
-- row: job_history
-- row: information_schema.columns

SELECT quote_ident(column_name) AS "column", data_type AS "type" FROM information_schema.columns
WHERE CASE WHEN array_length(parse_ident('public.job_history'), 1) = 2
      THEN quote_ident(table_schema) = (parse_ident('public.job_history'))[1]
       AND quote_ident(table_name) = (parse_ident('public.job_history'))[2]
      ELSE false END;
-- has: minute | timestamp with time zone
-- has: completed | bigint
-- has: wait_seconds | double precision
-- lacks: payload

SELECT quote_ident(column_name) AS "column", data_type AS "type" FROM information_schema.columns
WHERE CASE WHEN array_length(parse_ident('jobs'), 1) = 2
      THEN quote_ident(table_name) = (parse_ident('jobs'))[2]
      ELSE quote_ident(table_name) = 'jobs' AND quote_ident(table_schema) IN (
        SELECT trim(path[n])
        FROM generate_series(1, 2) AS n, string_to_array(current_setting('search_path'), ',') path)
      END;
-- has: payload | jsonb
-- has: timeout | interval
-- lacks: minute

-- A dashboard variable.
SELECT DISTINCT queue AS __text, queue AS __value FROM queue_stats ORDER BY 1;
-- row: emails | emails
-- row: reports | reports

-- $__timeGroupAlias(minute, 5m) and $__timeFilter(minute).
SELECT floor(extract(epoch from minute)/300)*300 AS "time", queue AS metric,
       sum(enqueued) AS enqueued, sum(completed) AS completed
FROM job_history
WHERE minute BETWEEN '2020-01-01T00:00:00.123Z' AND '2200-01-01T00:00:00Z' AND queue IN ('emails')
GROUP BY 1, 2 ORDER BY 1;
-- total: enqueued = 4
-- total: completed = 2

SELECT floor(extract(epoch from run_at)/300)*300 AS "time", count(*) AS value FROM jobs
WHERE run_at BETWEEN '2024-03-04T00:00:00Z' AND '2024-03-06T00:00:00Z' GROUP BY 1 ORDER BY 1;
-- row: 1709546400 | 2
-- row: 1709546700 | 1
-- row: 1709681400 | 1

-- $__timeEpoch(run_at), $__timeFrom() and $__timeTo(), for an annotation.
SELECT extract(epoch from run_at) as "time", last_error AS text, type AS tags FROM failed_jobs
WHERE run_at >= '2024-03-01T00:00:00Z' AND run_at <= '2024-04-01T00:00:00Z';
-- row: 1709546820.000000 | bounced | reminder

-- $__unixEpochGroupAlias and $__unixEpochFilter.
SELECT floor((extract(epoch from run_at)::bigint)/86400)*86400 AS "time", max(priority) FROM jobs
WHERE extract(epoch from run_at)::bigint >= 1711929600 AND extract(epoch from run_at)::bigint <= 1712016000
GROUP BY 1 ORDER BY 1;
-- row: 1711929600 | 5

-- A stat panel.
SELECT now() AS "time", sum(ready) AS ready, sum(dead) AS dead FROM queue_stats LIMIT 50;
-- total: ready = 2
-- total: dead = 1
