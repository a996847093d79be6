-- Queries of the kinds that DBeaver sends through JDBC, written for this test.
-- It passes an OID as a bigint, and finds the columns of `oid, *` by name.
-- protocol: extended

SET application_name = 'DBeaver 25.1.5 - Main <jobs>';

SELECT current_schema(), session_user = current_user;
-- row: public | t

SHOW search_path;
-- row: "$user", public

SET search_path = public,"$user";

SELECT version();
-- like: PostgreSQL 18.

SELECT d.oid, d.* FROM pg_catalog.pg_database d WHERE 1 = 1 AND datallowconn AND NOT datistemplate AND d.datname = current_database();
-- total: encoding = 6

SELECT * FROM pg_catalog.pg_settings WHERE name = $1;
-- bind: varchar standard_conforming_strings
-- has: standard_conforming_strings | on

SELECT string_agg(word, ',') LIKE '%limit%' FROM pg_catalog.pg_get_keywords() WHERE word <> ALL ('{select,from}'::text[]);
-- row: t

-- It learns what the server has from queries that return nothing.
SELECT reltype FROM pg_catalog.pg_class WHERE 1<>1 LIMIT 1;
-- no rows

SELECT * FROM pg_catalog.pg_enum;
-- no rows

-- The navigator: schemas, types, tables, columns, keys, indexes and functions.
SELECT s.oid, s.*, note.description FROM pg_catalog.pg_namespace s
LEFT OUTER JOIN pg_catalog.pg_description note
  ON note.objoid = s.oid AND note.objsubid = 0 AND note.classoid = 'pg_namespace'::regclass
ORDER BY nspname;
-- has: 2200 | public
-- has: 11 | pg_catalog

SELECT t.oid, t.*, r.relkind, format_type(nullif(t.typbasetype, 0), t.typtypmod) AS base FROM pg_catalog.pg_type t
LEFT OUTER JOIN pg_catalog.pg_type item ON item.oid = t.typelem
LEFT OUTER JOIN pg_catalog.pg_class r ON r.oid = t.typrelid
WHERE (r.relkind IS NULL OR r.relkind = 'c') AND (item.typcategory IS NULL OR item.typcategory <> 'C');
-- has: 3802 | jsonb
-- has: 1009 | _text | A | 25
-- has: 1186 | interval

SELECT r.oid, r.*, pg_catalog.pg_get_expr(r.relpartbound, r.oid) AS bound, pg_catalog.pg_get_partkeydef(r.oid) AS key
FROM pg_catalog.pg_class r WHERE r.relnamespace = $1 AND r.relkind not in ('i','I','c');
-- bind: int8 2200
-- has: jobs | r
-- has: job_history | r
-- has: failed_jobs | v
-- lacks: jobs_pkey

SELECT r.relname, pg_catalog.pg_total_relation_size(r.oid), pg_catalog.pg_relation_size(r.oid)
FROM pg_class r WHERE r.relnamespace = $1;
-- bind: int8 2200
-- has: jobs

SELECT pg_catalog.pg_total_relation_size($1) IS NOT DISTINCT FROM pg_catalog.pg_total_relation_size('pg_class');
-- bind: int8 1259
-- row: t

SELECT r.relname, a.*, pg_catalog.pg_get_expr(d.adbin, d.adrelid, true) AS default_value, owned.objid
FROM pg_catalog.pg_attribute a
INNER JOIN pg_catalog.pg_class r ON (r.oid = a.attrelid)
LEFT OUTER JOIN pg_catalog.pg_attrdef d ON (d.adrelid = a.attrelid AND d.adnum = a.attnum)
LEFT OUTER JOIN pg_depend owned ON owned.refobjid = a.attrelid AND owned.refobjsubid = a.attnum AND owned.deptype = 'i'
WHERE NOT a.attisdropped AND r.relnamespace = $1 ORDER BY a.attnum;
-- bind: int8 2200
-- has: jobs | max_attempts | 23 | 25
-- has: job_history | minute | 1184

SELECT k.oid, k.*, r.relname, CASE WHEN k.contype = 'c' THEN "substring"(pg_get_constraintdef(k.oid), 7) ELSE null END source
FROM pg_catalog.pg_constraint k INNER JOIN pg_catalog.pg_class r ON r.oid = k.conrelid
WHERE r.relnamespace = $1 ORDER BY k.oid;
-- bind: int8 2200
-- has: jobs_pkey | p | {1} | jobs

SELECT x.relname, i.*, i.indkey AS keys, pg_catalog.pg_get_expr(i.indexprs, i.indrelid, true) AS expr,
       pg_catalog.pg_relation_size(i.indexrelid), pg_catalog.pg_stat_get_numscans(i.indexrelid),
       pg_catalog.pg_get_indexdef(i.indexrelid)
FROM pg_catalog.pg_index i INNER JOIN pg_catalog.pg_class x ON x.oid = i.indexrelid WHERE x.relnamespace = $1;
-- bind: int8 2200
-- has: jobs_pkey | CREATE UNIQUE INDEX jobs_pkey ON public.jobs USING btree (id)

SELECT f.oid AS poid, f.*, pg_catalog.pg_get_expr(f.proargdefaults, 0) AS defaults
FROM pg_catalog.pg_proc f WHERE f.pronamespace = $1 ORDER BY f.proname;
-- bind: int8 2200
-- has: ack | f | {receipt,result}

SELECT f.proname, a.* FROM pg_catalog.pg_aggregate a, pg_catalog.pg_proc f WHERE f.oid = a.aggfnoid AND f.pronamespace = $1;
-- bind: int8 11
-- has: count | n
-- has: percentile_cont | o

SELECT pg_get_viewdef(oid, true) LIKE '%FROM jobs%' FROM pg_class WHERE relname = 'failed_jobs';
-- row: t

-- A table's other folders, and its DDL.
SELECT g.oid, g.* FROM pg_catalog.pg_trigger g WHERE g.tgrelid = 'jobs'::regclass AND NOT g.tgisinternal;
-- no rows

SELECT w.oid, w.*, pg_get_ruledef(w.oid) FROM pg_rewrite w WHERE w.ev_class = 'jobs'::regclass AND w.rulename <> '_RETURN'::name;
-- no rows

SELECT * FROM pg_catalog.pg_policies WHERE schemaname = $1 AND tablename = $2;
-- bind: varchar public
-- bind: varchar jobs
-- no rows

SELECT h.*, r.relnamespace FROM pg_catalog.pg_inherits h, pg_catalog.pg_class r WHERE r.oid = h.inhparent;
-- no rows

SELECT * FROM pg_default_acl WHERE defaclnamespace = $1;
-- bind: int8 2200
-- no rows

SELECT * FROM information_schema.sequences WHERE sequence_schema = $1;
-- bind: varchar public
-- no rows

-- A role's permissions.
SELECT table_name, privilege_type FROM information_schema.table_privileges
WHERE table_catalog = current_database() AND grantee = current_user;
-- has: jobs | INSERT
-- has: job_history | SELECT

SELECT routine_name, privilege_type FROM information_schema.routine_privileges
WHERE specific_catalog = current_database() AND grantee = current_user;
-- has: ack | EXECUTE

SELECT * FROM (SELECT DISTINCT relname, (aclexplode(relacl)).grantee AS grantee FROM pg_class
               WHERE relacl IS NOT NULL AND relnamespace = 2200) AS granted WHERE granted.grantee = $1;
-- bind: int8 10
-- no rows

-- The server's folders.
SELECT r.oid, r.*, note.description FROM pg_catalog.pg_roles r
LEFT JOIN pg_catalog.pg_shdescription note ON note.objoid = r.oid WHERE r.rolname = current_user;
-- total: rolconnlimit = -1

SELECT s.oid, s.*, pg_tablespace_location(s.oid) FROM pg_catalog.pg_tablespace s ORDER BY s.oid;
-- has: pg_default

SELECT m.amname, c.opcname, f.opfname FROM pg_catalog.pg_am m
JOIN pg_catalog.pg_opclass c ON c.opcmethod = m.oid JOIN pg_catalog.pg_opfamily f ON f.oid = c.opcfamily;
-- has: btree | int8_ops | integer_ops

SELECT l.* FROM pg_catalog.pg_locks l WHERE NOT l.granted;
-- no rows

SELECT a.* FROM pg_catalog.pg_stat_activity a WHERE a.pid = pg_backend_pid();
-- has: DBeaver 25.1.5 - Main <jobs>

-- The data editor reads, and saves a cell by the row's key.
SELECT j.* FROM public.jobs AS j WHERE j."type" = 'export' ORDER BY j.run_at DESC;
-- has: reports | export | ready
-- lacks: welcome

UPDATE public.jobs SET priority = $1, payload = $2::jsonb WHERE id = (SELECT max(id) FROM public.jobs WHERE status = 'ready');
-- bind: int4 9
-- bind: varchar {"edited": true}

SELECT x.priority, x.payload FROM public.jobs x WHERE x.status = 'ready' AND x.queue = 'reports';
-- row: 9 | {"edited": true}
