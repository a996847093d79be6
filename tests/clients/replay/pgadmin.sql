-- Queries of the kinds that pgAdmin 4 sends, written for this test.
-- It writes an OID as a number, where these have a cast to regclass.

SET DateStyle=ISO; SET client_min_messages=notice; SET client_encoding='utf-8';

SELECT set_config(name, 'hex', false) FROM pg_show_all_settings() WHERE name = 'bytea_output';
-- row: hex

SELECT datallowconn, datistemplate, pg_encoding_to_char(encoding), has_database_privilege(oid, 'CREATE') IS NOT NULL
FROM pg_catalog.pg_database WHERE datname = current_database();
-- row: t | f | UTF8 | t

SELECT pid FROM pg_catalog.pg_stat_gssapi WHERE pid = pg_backend_pid() AND (encrypted OR gss_authenticated);
-- no rows

SELECT me.rolsuper, me.rolname = ANY(ARRAY(
  WITH RECURSIVE held AS (
    SELECT oid, rolname FROM pg_catalog.pg_roles WHERE oid = me.oid
    UNION ALL SELECT r.oid, r.rolname FROM held JOIN pg_catalog.pg_auth_members ON member = held.oid JOIN pg_catalog.pg_roles r ON r.oid = roleid)
  SELECT rolname FROM held))
FROM pg_catalog.pg_roles me WHERE rolname = current_user;
-- row: t | t

SELECT CASE WHEN pg_catalog.pg_is_in_recovery() THEN pg_is_wal_replay_paused() ELSE false END FROM pg_catalog.pg_user WHERE usename = current_user;
-- row: f

SELECT (SELECT count(*) FROM pg_catalog.pg_replication_slots), (SELECT count(*) FROM pg_catalog.pg_extension WHERE extname = 'bdr');
-- row: 0 | 0

-- The dashboard.
SELECT 'sessions', pg_catalog.row_to_json(t) FROM (SELECT count(*) AS "Active" FROM pg_catalog.pg_stat_activity WHERE pid = pg_backend_pid()) t
UNION ALL
SELECT 'work', pg_catalog.row_to_json(t) FROM (
  SELECT sum(xact_commit) + sum(xact_rollback) AS "Transactions", sum(tup_inserted + tup_updated + tup_deleted) AS "In",
    sum(tup_fetched + tup_returned) AS "Out", sum(blks_read + blks_hit) AS "Blocks" FROM pg_catalog.pg_stat_database) t;
-- has: sessions | {"Active":1}
-- like: "Transactions":

SELECT state, pg_catalog.to_char(backend_start, 'YYYY-MM-DD HH24:MI:SS TZ'), wait_event_type || ': ' || wait_event, backend_type,
  cardinality(pg_catalog.pg_blocking_pids(pid)), round((extract(epoch FROM now() - query_start) / 60)::numeric, 2)
FROM pg_catalog.pg_stat_activity WHERE pid = pg_backend_pid();
-- has: active | client backend | NULL

SELECT locktype, relation::regclass, page, tuple, virtualtransaction, mode, granted, fastpath FROM pg_catalog.pg_locks WHERE NOT granted;
-- no rows

SELECT gid, database, owner, transaction, pg_catalog.to_char(prepared, 'YYYY-MM-DD') FROM pg_catalog.pg_prepared_xacts;
-- no rows

SELECT pid, client_addr, state FROM pg_catalog.pg_stat_replication;
-- no rows

SELECT name, setting, unit, category, short_desc FROM pg_catalog.pg_show_all_settings() ORDER BY category;
-- has: TimeZone | UTC

-- The tree. It takes a database with an OID under 16384 for one of the system's.
SELECT d.datname = current_database(), spcname, current_setting('default_tablespace') = '', note.description,
  (SELECT pg_catalog.array_agg(provider || '=' || label) FROM pg_catalog.pg_shseclabel WHERE objoid = d.oid)
FROM pg_catalog.pg_database d LEFT OUTER JOIN pg_catalog.pg_tablespace t ON t.oid = dattablespace
LEFT OUTER JOIN pg_catalog.pg_shdescription note ON note.objoid = d.oid AND note.classoid = 'pg_database'::regclass
WHERE d.oid > 16383::OID;
-- has: t | pg_default | t

SELECT nspname, pg_catalog.has_schema_privilege(s.oid, 'USAGE'),
  (SELECT pg_catalog.array_agg(provider || '=' || label) FROM pg_catalog.pg_seclabels WHERE objoid = s.oid)
FROM pg_catalog.pg_namespace s WHERE nspname NOT LIKE E'pg\\_%'
  AND NOT EXISTS (SELECT 1 FROM pg_catalog.pg_class WHERE relnamespace = s.oid AND relname = 'tables' LIMIT 1);
-- row: public | t | NULL
-- row: pgmq | t | NULL

SELECT relname, (SELECT count(*) FROM pg_catalog.pg_trigger WHERE tgrelid = c.oid AND tgenabled = 'O'),
  (SELECT count(1) FROM pg_catalog.pg_inherits WHERE inhparent = c.oid LIMIT 1)
FROM pg_catalog.pg_class c WHERE relkind IN ('r', 's', 't', 'p') AND relnamespace = 2200::oid AND NOT relispartition ORDER BY 1;
-- has: jobs | 0 | 0
-- lacks: failed_jobs

SELECT DISTINCT attnum, attname, pg_catalog.format_type(t.oid, atttypmod), attnotnull, atthasdef OR attidentity != '' OR typdefault IS NOT NULL, seqtypid
FROM pg_catalog.pg_attribute JOIN pg_catalog.pg_type t ON t.oid = atttypid
LEFT OUTER JOIN (pg_catalog.pg_depend JOIN pg_catalog.pg_class s ON s.oid = objid AND s.relkind = 'S') ON refobjid = attrelid AND refobjsubid = attnum
LEFT OUTER JOIN pg_catalog.pg_sequence ON seqrelid = s.oid
WHERE attrelid = 'jobs'::regclass AND attnum > 0 AND attisdropped IS FALSE ORDER BY attnum;
-- has: 4 | payload | jsonb | t | t
-- has: 13 | timeout | interval | f | f

-- It tells a key from a plain index by the index's dependency on a constraint.
SELECT i.relname, contype FROM pg_catalog.pg_index JOIN pg_catalog.pg_class i ON i.oid = indexrelid
LEFT JOIN pg_catalog.pg_depend d ON d.classid = i.tableoid AND d.objid = i.oid AND d.refobjsubid = '0' AND d.deptype = 'i'
  AND d.refclassid = (SELECT oid FROM pg_catalog.pg_class WHERE relname = 'pg_constraint')
LEFT JOIN pg_catalog.pg_constraint c ON c.tableoid = d.refclassid AND c.oid = d.refobjid
WHERE indrelid = 'jobs'::regclass;
-- row: jobs_pkey | p

SELECT conname, NOT convalidated FROM pg_catalog.pg_constraint WHERE contype = 'c' AND conrelid = 'jobs'::regclass;
-- has: jobs_timeout_check | f

SELECT refobjid FROM pg_catalog.pg_shdepend WHERE objid = 'jobs'::regclass AND deptype = 'a';
-- no rows

-- View Data, which lets a row be edited if it finds the key.
SELECT attname FROM pg_catalog.pg_attribute WHERE attrelid = 'jobs'::regclass
  AND attnum = ANY ((SELECT conkey FROM pg_catalog.pg_constraint WHERE conrelid = 'jobs'::regclass AND contype = 'p')::oid[]);
-- row: id

SELECT * FROM public.jobs ORDER BY id ASC LIMIT 100;
-- total: priority = 10

SELECT oid, pg_catalog.format_type(oid, NULL) FROM pg_catalog.pg_type WHERE oid = ANY('{20,3802}') ORDER BY oid;
-- row: 20 | bigint
-- row: 3802 | jsonb
