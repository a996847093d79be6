-- What psql 18.6 sent for its describe commands and for tab completion. It asks for more than the
-- psql that the other tests run. 16400 is jobs, and 16450 is failed_jobs.

-- \d
SELECT n.nspname as "Schema", c.relname as "Name", CASE c.relkind WHEN 'r' THEN 'table' WHEN 'v' THEN 'view'
  WHEN 'm' THEN 'materialized view' WHEN 'i' THEN 'index' WHEN 'S' THEN 'sequence' WHEN 't' THEN 'TOAST table'
  WHEN 'f' THEN 'foreign table' WHEN 'p' THEN 'partitioned table' WHEN 'I' THEN 'partitioned index' END as
  "Type", pg_catalog.pg_get_userbyid(c.relowner) as "Owner" FROM pg_catalog.pg_class c LEFT JOIN
  pg_catalog.pg_namespace n ON n.oid = c.relnamespace LEFT JOIN pg_catalog.pg_am am ON am.oid = c.relam WHERE
  c.relkind IN ('r','p','v','m','S','f','') AND n.nspname <> 'pg_catalog' AND n.nspname !~ '^pg_toast' AND
  n.nspname <> 'information_schema' AND pg_catalog.pg_table_is_visible(c.oid) ORDER BY 1,2;
-- has: public | jobs | table
-- has: public | failed_jobs | view
-- lacks: pg_class

-- \d+ jobs
SELECT c.oid, n.nspname, c.relname FROM pg_catalog.pg_class c LEFT JOIN pg_catalog.pg_namespace n ON n.oid =
  c.relnamespace WHERE c.relname OPERATOR(pg_catalog.~) '^(jobs)$' COLLATE pg_catalog.default AND
  pg_catalog.pg_table_is_visible(c.oid) ORDER BY 2, 3;
-- row: 16400 | public | jobs

SELECT c.relchecks, c.relkind, c.relhasindex, c.relhasrules, c.relhastriggers, c.relrowsecurity,
  c.relforcerowsecurity, false AS relhasoids, c.relispartition, pg_catalog.array_to_string(c.reloptions ||
  array(select 'toast.' || x from pg_catalog.unnest(tc.reloptions) x), ', ') , c.reltablespace, CASE WHEN
  c.reloftype = 0 THEN '' ELSE c.reloftype::pg_catalog.regtype::pg_catalog.text END, c.relpersistence,
  c.relreplident, am.amname FROM pg_catalog.pg_class c LEFT JOIN pg_catalog.pg_class tc ON (c.reltoastrelid =
  tc.oid) LEFT JOIN pg_catalog.pg_am am ON (c.relam = am.oid) WHERE c.oid = '16400';
-- has: r | t | heap

SELECT a.attname, pg_catalog.format_type(a.atttypid, a.atttypmod), (SELECT pg_catalog.pg_get_expr(d.adbin,
  d.adrelid, true) FROM pg_catalog.pg_attrdef d WHERE d.adrelid = a.attrelid AND d.adnum = a.attnum AND
  a.atthasdef), a.attnotnull, (SELECT c.collname FROM pg_catalog.pg_collation c, pg_catalog.pg_type t WHERE
  c.oid = a.attcollation AND t.oid = a.atttypid AND a.attcollation <> t.typcollation) AS attcollation,
  a.attidentity, a.attgenerated, a.attstorage, a.attcompression AS attcompression, CASE WHEN
  a.attstattarget=-1 THEN NULL ELSE a.attstattarget END AS attstattarget,
  pg_catalog.col_description(a.attrelid, a.attnum) FROM pg_catalog.pg_attribute a WHERE a.attrelid = '16400'
  AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum;
-- has: id | bigint | nextval('jobs_id_seq'::regclass) | t
-- has: queue | text | 'default'::text | t
-- has: type | text | What to run.

SELECT c2.relname, i.indisprimary, i.indisunique, i.indisclustered, i.indisvalid,
  pg_catalog.pg_get_indexdef(i.indexrelid, 0, true), pg_catalog.pg_get_constraintdef(con.oid, true), contype,
  condeferrable, condeferred, i.indisreplident, c2.reltablespace, con.conperiod FROM pg_catalog.pg_class c,
  pg_catalog.pg_class c2, pg_catalog.pg_index i LEFT JOIN pg_catalog.pg_constraint con ON (conrelid =
  i.indrelid AND conindid = i.indexrelid AND contype IN ('p','u','x')) WHERE c.oid = '16400' AND c.oid =
  i.indrelid AND i.indexrelid = c2.oid ORDER BY i.indisprimary DESC, c2.relname;
-- has: jobs_pkey | CREATE UNIQUE INDEX jobs_pkey ON jobs USING btree (id) | PRIMARY KEY (id)

SELECT true as sametable, conname, pg_catalog.pg_get_constraintdef(r.oid, true) as condef,
  conrelid::pg_catalog.regclass AS ontable FROM pg_catalog.pg_constraint r WHERE r.conrelid = '16400' AND
  r.contype = 'f' AND conparentid = 0 ORDER BY conname;
-- no rows

SELECT conname, conrelid::pg_catalog.regclass AS ontable, pg_catalog.pg_get_constraintdef(oid, true) AS condef
  FROM pg_catalog.pg_constraint c WHERE confrelid IN (SELECT pg_catalog.pg_partition_ancestors('16400') UNION
  ALL VALUES ('16400'::pg_catalog.regclass)) AND contype = 'f' AND conparentid = 0 ORDER BY conname;
-- no rows

SELECT pol.polname, pol.polpermissive, CASE WHEN pol.polroles = '{0}' THEN NULL ELSE
  pg_catalog.array_to_string(array(select rolname from pg_catalog.pg_roles where oid = any (pol.polroles)
  order by 1),',') END, pg_catalog.pg_get_expr(pol.polqual, pol.polrelid),
  pg_catalog.pg_get_expr(pol.polwithcheck, pol.polrelid), CASE pol.polcmd WHEN 'r' THEN 'SELECT' WHEN 'a' THEN
  'INSERT' WHEN 'w' THEN 'UPDATE' WHEN 'd' THEN 'DELETE' END AS cmd FROM pg_catalog.pg_policy pol WHERE
  pol.polrelid = '16400' ORDER BY 1;
-- no rows

SELECT oid, stxrelid::pg_catalog.regclass, stxnamespace::pg_catalog.regnamespace::pg_catalog.text AS nsp,
  stxname, pg_catalog.pg_get_statisticsobjdef_columns(oid) AS columns, 'd' = any(stxkind) AS ndist_enabled,
  'f' = any(stxkind) AS deps_enabled, 'm' = any(stxkind) AS mcv_enabled, stxstattarget FROM
  pg_catalog.pg_statistic_ext WHERE stxrelid = '16400' ORDER BY nsp, stxname;
-- no rows

SELECT pubname , NULL , NULL FROM pg_catalog.pg_publication p JOIN pg_catalog.pg_publication_namespace pn ON
  p.oid = pn.pnpubid JOIN pg_catalog.pg_class pc ON pc.relnamespace = pn.pnnspid WHERE pc.oid ='16400' and
  pg_catalog.pg_relation_is_publishable('16400') UNION SELECT pubname , pg_get_expr(pr.prqual, c.oid) , (CASE
  WHEN pr.prattrs IS NOT NULL THEN (SELECT string_agg(attname, ', ') FROM pg_catalog.generate_series(0,
  pg_catalog.array_upper(pr.prattrs::pg_catalog.int2[], 1)) s, pg_catalog.pg_attribute WHERE attrelid =
  pr.prrelid AND attnum = prattrs[s]) ELSE NULL END) FROM pg_catalog.pg_publication p JOIN
  pg_catalog.pg_publication_rel pr ON p.oid = pr.prpubid JOIN pg_catalog.pg_class c ON c.oid = pr.prrelid
  WHERE pr.prrelid = '16400' UNION SELECT pubname , NULL , NULL FROM pg_catalog.pg_publication p WHERE
  p.puballtables AND pg_catalog.pg_relation_is_publishable('16400') ORDER BY 1;
-- no rows

SELECT c.conname, a.attname, c.connoinherit, c.conislocal, c.coninhcount <> 0, c.convalidated FROM
  pg_catalog.pg_constraint c JOIN pg_catalog.pg_attribute a ON (a.attrelid = c.conrelid AND a.attnum =
  c.conkey[1]) WHERE c.contype = 'n' AND c.conrelid = '16400'::pg_catalog.regclass ORDER BY a.attnum;
-- no rows

SELECT c.oid::pg_catalog.regclass FROM pg_catalog.pg_class c, pg_catalog.pg_inherits i WHERE c.oid =
  i.inhparent AND i.inhrelid = '16400' AND c.relkind != 'p' AND c.relkind != 'I' ORDER BY inhseqno;
-- no rows

SELECT c.oid::pg_catalog.regclass, c.relkind, inhdetachpending, pg_catalog.pg_get_expr(c.relpartbound, c.oid)
  FROM pg_catalog.pg_class c, pg_catalog.pg_inherits i WHERE c.oid = i.inhrelid AND i.inhparent = '16400'
  ORDER BY pg_catalog.pg_get_expr(c.relpartbound, c.oid) = 'DEFAULT',
  c.oid::pg_catalog.regclass::pg_catalog.text;
-- no rows

-- \d+ failed_jobs
SELECT c.oid, n.nspname, c.relname FROM pg_catalog.pg_class c LEFT JOIN pg_catalog.pg_namespace n ON n.oid =
  c.relnamespace WHERE c.relname OPERATOR(pg_catalog.~) '^(failed_jobs)$' COLLATE pg_catalog.default AND
  pg_catalog.pg_table_is_visible(c.oid) ORDER BY 2, 3;
-- row: 16450 | public | failed_jobs

SELECT c.relchecks, c.relkind, c.relhasindex, c.relhasrules, c.relhastriggers, c.relrowsecurity,
  c.relforcerowsecurity, false AS relhasoids, c.relispartition, pg_catalog.array_to_string(c.reloptions ||
  array(select 'toast.' || x from pg_catalog.unnest(tc.reloptions) x), ', ') , c.reltablespace, CASE WHEN
  c.reloftype = 0 THEN '' ELSE c.reloftype::pg_catalog.regtype::pg_catalog.text END, c.relpersistence,
  c.relreplident, am.amname FROM pg_catalog.pg_class c LEFT JOIN pg_catalog.pg_class tc ON (c.reltoastrelid =
  tc.oid) LEFT JOIN pg_catalog.pg_am am ON (c.relam = am.oid) WHERE c.oid = '16450';
-- has: v

SELECT a.attname, pg_catalog.format_type(a.atttypid, a.atttypmod), (SELECT pg_catalog.pg_get_expr(d.adbin,
  d.adrelid, true) FROM pg_catalog.pg_attrdef d WHERE d.adrelid = a.attrelid AND d.adnum = a.attnum AND
  a.atthasdef), a.attnotnull, (SELECT c.collname FROM pg_catalog.pg_collation c, pg_catalog.pg_type t WHERE
  c.oid = a.attcollation AND t.oid = a.atttypid AND a.attcollation <> t.typcollation) AS attcollation,
  a.attidentity, a.attgenerated, a.attstorage, pg_catalog.col_description(a.attrelid, a.attnum) FROM
  pg_catalog.pg_attribute a WHERE a.attrelid = '16450' AND a.attnum > 0 AND NOT a.attisdropped ORDER BY
  a.attnum;
-- has: last_error | text

SELECT pg_catalog.pg_get_viewdef('16450'::pg_catalog.oid, true);
-- like: WHERE status IN ('retrying', 'dead')

-- \dt+
SELECT n.nspname as "Schema", c.relname as "Name", CASE c.relkind WHEN 'r' THEN 'table' WHEN 'v' THEN 'view'
  WHEN 'm' THEN 'materialized view' WHEN 'i' THEN 'index' WHEN 'S' THEN 'sequence' WHEN 't' THEN 'TOAST table'
  WHEN 'f' THEN 'foreign table' WHEN 'p' THEN 'partitioned table' WHEN 'I' THEN 'partitioned index' END as
  "Type", pg_catalog.pg_get_userbyid(c.relowner) as "Owner", CASE c.relpersistence WHEN 'p' THEN 'permanent'
  WHEN 't' THEN 'temporary' WHEN 'u' THEN 'unlogged' END as "Persistence", am.amname as "Access method",
  pg_catalog.pg_size_pretty(pg_catalog.pg_table_size(c.oid)) as "Size", pg_catalog.obj_description(c.oid,
  'pg_class') as "Description" FROM pg_catalog.pg_class c LEFT JOIN pg_catalog.pg_namespace n ON n.oid =
  c.relnamespace LEFT JOIN pg_catalog.pg_am am ON am.oid = c.relam WHERE c.relkind IN ('r','p','') AND
  n.nspname <> 'pg_catalog' AND n.nspname !~ '^pg_toast' AND n.nspname <> 'information_schema' AND
  pg_catalog.pg_table_is_visible(c.oid) ORDER BY 1,2;
-- has: public | job_history | table | permanent
-- lacks: failed_jobs

-- \dv
SELECT n.nspname as "Schema", c.relname as "Name", CASE c.relkind WHEN 'r' THEN 'table' WHEN 'v' THEN 'view'
  WHEN 'm' THEN 'materialized view' WHEN 'i' THEN 'index' WHEN 'S' THEN 'sequence' WHEN 't' THEN 'TOAST table'
  WHEN 'f' THEN 'foreign table' WHEN 'p' THEN 'partitioned table' WHEN 'I' THEN 'partitioned index' END as
  "Type", pg_catalog.pg_get_userbyid(c.relowner) as "Owner" FROM pg_catalog.pg_class c LEFT JOIN
  pg_catalog.pg_namespace n ON n.oid = c.relnamespace WHERE c.relkind IN ('v','') AND n.nspname <>
  'pg_catalog' AND n.nspname !~ '^pg_toast' AND n.nspname <> 'information_schema' AND
  pg_catalog.pg_table_is_visible(c.oid) ORDER BY 1,2;
-- has: public | failed_jobs | view
-- lacks: jobs

-- \df
SELECT n.nspname as "Schema", p.proname as "Name", pg_catalog.pg_get_function_result(p.oid) as
  "Result data type", pg_catalog.pg_get_function_arguments(p.oid) as "Argument data types", CASE p.prokind
  WHEN 'a' THEN 'agg' WHEN 'w' THEN 'window' WHEN 'p' THEN 'proc' ELSE 'func' END as "Type" FROM
  pg_catalog.pg_proc p LEFT JOIN pg_catalog.pg_namespace n ON n.oid = p.pronamespace WHERE
  pg_catalog.pg_function_is_visible(p.oid) AND n.nspname <> 'pg_catalog' AND n.nspname <> 'information_schema'
  ORDER BY 1, 2, 4;
-- has: public | ack | boolean | receipt text, result jsonb DEFAULT NULL::jsonb | func
-- lacks: lower

-- \dn
SELECT n.nspname AS "Name", pg_catalog.pg_get_userbyid(n.nspowner) AS "Owner" FROM pg_catalog.pg_namespace n
  WHERE n.nspname !~ '^pg_' AND n.nspname <> 'information_schema' ORDER BY 1;
-- row: pgmq | admin
-- row: public | admin

-- \du
SELECT r.rolname, r.rolsuper, r.rolinherit, r.rolcreaterole, r.rolcreatedb, r.rolcanlogin, r.rolconnlimit,
  r.rolvaliduntil , r.rolreplication , r.rolbypassrls FROM pg_catalog.pg_roles r WHERE r.rolname !~ '^pg_'
  ORDER BY 1;
-- has: jobwire | t

-- \di
SELECT n.nspname as "Schema", c.relname as "Name", CASE c.relkind WHEN 'r' THEN 'table' WHEN 'v' THEN 'view'
  WHEN 'm' THEN 'materialized view' WHEN 'i' THEN 'index' WHEN 'S' THEN 'sequence' WHEN 't' THEN 'TOAST table'
  WHEN 'f' THEN 'foreign table' WHEN 'p' THEN 'partitioned table' WHEN 'I' THEN 'partitioned index' END as
  "Type", pg_catalog.pg_get_userbyid(c.relowner) as "Owner", c2.relname as "Table" FROM pg_catalog.pg_class c
  LEFT JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace LEFT JOIN pg_catalog.pg_am am ON am.oid =
  c.relam LEFT JOIN pg_catalog.pg_index i ON i.indexrelid = c.oid LEFT JOIN pg_catalog.pg_class c2 ON
  i.indrelid = c2.oid WHERE c.relkind IN ('i','I','') AND n.nspname <> 'pg_catalog' AND n.nspname !~
  '^pg_toast' AND n.nspname <> 'information_schema' AND pg_catalog.pg_table_is_visible(c.oid) ORDER BY 1,2;
-- has: public | jobs_pkey | index | jobs

-- \l
SELECT d.datname as "Name", pg_catalog.pg_get_userbyid(d.datdba) as "Owner",
  pg_catalog.pg_encoding_to_char(d.encoding) as "Encoding", CASE d.datlocprovider WHEN 'b' THEN 'builtin' WHEN
  'c' THEN 'libc' WHEN 'i' THEN 'icu' END AS "Locale Provider", d.datcollate as "Collate", d.datctype as
  "Ctype", d.datlocale as "Locale", d.daticurules as "ICU Rules", CASE WHEN pg_catalog.array_length(d.datacl,
  1) = 0 THEN '(none)' ELSE pg_catalog.array_to_string(d.datacl, E'\n') END AS "Access privileges" FROM
  pg_catalog.pg_database d ORDER BY 1;
-- has: jobs | UTF8

-- \dconfig+ jobwire.*
SELECT s.name AS "Parameter", pg_catalog.current_setting(s.name) AS "Value", s.vartype AS "Type", s.context AS
  "Context", CASE WHEN pg_catalog.array_length(p.paracl, 1) = 0 THEN '(none)' ELSE
  pg_catalog.array_to_string(p.paracl, E'\n') END AS "Access privileges" FROM pg_catalog.pg_settings s LEFT
  JOIN pg_catalog.pg_parameter_acl p ON pg_catalog.lower(s.name) = p.parname WHERE pg_catalog.lower(s.name)
  OPERATOR(pg_catalog.~) '^(jobwire..*)$' COLLATE pg_catalog.default ORDER BY 1;
-- has: jobwire.prefetch | 1
-- lacks: TimeZone

-- \dAf
SELECT am.amname AS "AM", CASE WHEN pg_catalog.pg_opfamily_is_visible(f.oid) THEN pg_catalog.format('%I',
  f.opfname) ELSE pg_catalog.format('%I.%I', n.nspname, f.opfname) END AS "Operator family", (SELECT
  pg_catalog.string_agg(pg_catalog.format_type(oc.opcintype, NULL), ', ') FROM pg_catalog.pg_opclass oc WHERE
  oc.opcfamily = f.oid) "Applicable types" FROM pg_catalog.pg_opfamily f LEFT JOIN pg_catalog.pg_am am on
  am.oid = f.opfmethod LEFT JOIN pg_catalog.pg_namespace n ON n.oid = f.opfnamespace ORDER BY 1, 2;
-- row: btree | integer_ops | bigint
-- row: btree | text_ops | text

-- \dF
SELECT n.nspname as "Schema", c.cfgname as "Name", pg_catalog.obj_description(c.oid, 'pg_ts_config') as
  "Description" FROM pg_catalog.pg_ts_config c LEFT JOIN pg_catalog.pg_namespace n ON n.oid = c.cfgnamespace
  WHERE pg_catalog.pg_ts_config_is_visible(c.oid) ORDER BY 1, 2;
-- no rows

-- \dP+
SELECT n.nspname as "Schema", c.relname as "Name", pg_catalog.pg_get_userbyid(c.relowner) as "Owner", CASE
  c.relkind WHEN 'p' THEN 'partitioned table' WHEN 'I' THEN 'partitioned index' END as "Type",
  c2.oid::pg_catalog.regclass as "Table", am.amname as "Access method", s.tps as "Total size",
  pg_catalog.obj_description(c.oid, 'pg_class') as "Description" FROM pg_catalog.pg_class c LEFT JOIN
  pg_catalog.pg_namespace n ON n.oid = c.relnamespace LEFT JOIN pg_catalog.pg_index i ON i.indexrelid = c.oid
  LEFT JOIN pg_catalog.pg_class c2 ON i.indrelid = c2.oid LEFT JOIN pg_catalog.pg_am am ON c.relam = am.oid,
  LATERAL (SELECT pg_catalog.pg_size_pretty(sum( CASE WHEN ppt.isleaf AND ppt.level = 1 THEN
  pg_catalog.pg_table_size(ppt.relid) ELSE 0 END)) AS dps,
  pg_catalog.pg_size_pretty(sum(pg_catalog.pg_table_size(ppt.relid))) AS tps FROM
  pg_catalog.pg_partition_tree(c.oid) ppt) s WHERE c.relkind IN ('p','I','') AND NOT c.relispartition AND
  n.nspname <> 'pg_catalog' AND n.nspname !~ '^pg_toast' AND n.nspname <> 'information_schema' AND
  pg_catalog.pg_table_is_visible(c.oid) ORDER BY "Schema", "Type" DESC, "Name";
-- no rows

-- \deu+
SELECT um.srvname AS "Server", um.usename AS "User name", CASE WHEN umoptions IS NULL THEN '' ELSE '(' ||
  pg_catalog.array_to_string(ARRAY(SELECT pg_catalog.quote_ident(option_name) || ' ' ||
  pg_catalog.quote_literal(option_value) FROM pg_catalog.pg_options_to_table(umoptions)), ', ') || ')' END AS
  "FDW options" FROM pg_catalog.pg_user_mappings um ORDER BY 1, 2;
-- no rows

-- Tab after: SELECT * FROM job
SELECT c.relname, NULL::pg_catalog.text FROM pg_catalog.pg_class c WHERE c.relkind IN ('r', 'S', 'v', 'm',
  'f', 'p') AND (c.relname) LIKE 'job%' AND pg_catalog.pg_table_is_visible(c.oid) AND c.relnamespace <>
  (SELECT oid FROM pg_catalog.pg_namespace WHERE nspname = 'pg_catalog') UNION ALL SELECT
  NULL::pg_catalog.text, n.nspname FROM pg_catalog.pg_namespace n WHERE n.nspname LIKE 'job%' AND n.nspname
  NOT LIKE E'pg\\_%' LIMIT 1000;
-- has: jobs
-- has: job_history
-- lacks: workers

-- Tab after: SELECT * FROM public.queue_
SELECT c.relname, n.nspname FROM pg_catalog.pg_class c, pg_catalog.pg_namespace n WHERE c.relnamespace = n.oid
  AND c.relkind IN ('r', 'S', 'v', 'm', 'f', 'p') AND (c.relname) LIKE 'queue\_%' AND n.nspname = 'public'
  LIMIT 1000;
-- row: queue_stats | public

-- Tab after: INSERT INTO jobs (pay
SELECT a.attname, NULL::pg_catalog.text FROM pg_catalog.pg_attribute a, pg_catalog.pg_class c WHERE c.oid =
  a.attrelid and a.attnum > 0 and not a.attisdropped AND (a.attname) LIKE 'pay%' AND c.relname = 'jobs' AND
  pg_catalog.pg_table_is_visible(c.oid) LIMIT 1000;
-- row: payload | NULL

-- Tab after: \df rel
SELECT p.proname, NULL::pg_catalog.text FROM pg_catalog.pg_proc p WHERE (p.proname) LIKE 'rel%' AND
  pg_catalog.pg_function_is_visible(p.oid) UNION ALL SELECT NULL::pg_catalog.text, n.nspname FROM
  pg_catalog.pg_namespace n WHERE n.nspname LIKE 'rel%' AND n.nspname NOT LIKE E'pg\\_%' LIMIT 1000;
-- has: release
-- has: release_all

-- Tab after: \dT jso
SELECT t.typname, NULL::pg_catalog.text FROM pg_catalog.pg_type t WHERE (t.typrelid = 0 OR (SELECT c.relkind =
  'c' FROM pg_catalog.pg_class c WHERE c.oid = t.typrelid)) AND t.typname !~ '^_' AND (t.typname) LIKE 'jso%'
  AND pg_catalog.pg_type_is_visible(t.oid) UNION ALL SELECT NULL::pg_catalog.text, n.nspname FROM
  pg_catalog.pg_namespace n WHERE n.nspname LIKE 'jso%' AND n.nspname NOT LIKE E'pg\\_%' LIMIT 1000;
-- has: jsonb

-- Tab after: \du job
SELECT rolname FROM pg_catalog.pg_roles WHERE rolname LIKE 'job%' LIMIT 1000;
-- row: jobwire

-- Tab after: \c job
SELECT datname FROM pg_catalog.pg_database WHERE datname LIKE 'job%' LIMIT 1000;
-- row: jobs

-- Tab after: SET jobwire.pre
SELECT pg_catalog.lower(name) FROM pg_catalog.pg_settings WHERE context IN ('user', 'superuser') AND
  pg_catalog.lower(name) LIKE pg_catalog.lower('jobwire.pre%') LIMIT 1000;
-- row: jobwire.prefetch

-- Tab after: SET timezone TO 'Europe/Ber
SELECT name FROM pg_catalog.pg_timezone_names() WHERE pg_catalog.lower(name) LIKE
  pg_catalog.lower('Europe/Ber%') LIMIT 1000;
-- row: Europe/Berlin

LISTEN heartbeat;

-- Tab after: UNLISTEN hea
SELECT channel FROM pg_catalog.pg_listening_channels() AS channel WHERE channel LIKE 'hea%' LIMIT 1000;
-- row: heartbeat

-- Tab after: FETCH FROM c
SELECT name FROM pg_catalog.pg_cursors WHERE name LIKE 'c%' LIMIT 1000;
-- no rows

-- Tab after: EXECUTE x
SELECT name FROM pg_catalog.pg_prepared_statements WHERE name LIKE 'x%' LIMIT 1000;
-- no rows
