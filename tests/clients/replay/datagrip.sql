-- Queries of the kinds that DataGrip sends through JDBC, written for this test.
-- It reads each catalog's xmin, and later asks only for the rows that are younger.
-- protocol: extended

SET extra_float_digits = 3;

SET application_name = 'DataGrip 2025.2';

SELECT current_schemas(false), current_schema(), current_database() IS NOT NULL;
-- row: {public} | public | t

SHOW TRANSACTION ISOLATION LEVEL;
-- row: read committed

SHOW DateStyle;
-- like: ISO

SELECT round(extract(epoch FROM pg_postmaster_start_time() AT TIME ZONE 'UTC')) > 0;
-- row: t

SELECT held.transactionid::varchar::bigint FROM pg_catalog.pg_locks held
WHERE held.transactionid IS NOT NULL ORDER BY pg_catalog.age(held.transactionid) DESC LIMIT 1;
-- no rows

SELECT CASE WHEN NOT pg_catalog.pg_is_in_recovery() THEN (pg_catalog.txid_current() % 4294967296)::varchar::bigint END > 0;
-- row: t

SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid();
-- row: f

SELECT usesuper FROM pg_user WHERE usename = current_user;
-- row: t

-- The server's objects.
SELECT d.oid::bigint, datistemplate, datallowconn, note.description, pg_catalog.pg_get_userbyid(datdba)
FROM pg_catalog.pg_database d LEFT JOIN pg_catalog.pg_shdescription note ON note.objoid = d.oid
ORDER BY CASE WHEN datname = pg_catalog.current_database() THEN -1::bigint ELSE d.oid::bigint END;
-- has: f | t

SELECT name, is_dst FROM pg_catalog.pg_timezone_names UNION DISTINCT SELECT abbrev, is_dst FROM pg_catalog.pg_timezone_abbrevs;
-- has: UTC | f
-- has: Europe/Paris

SELECT r.oid::bigint, rolname, rolsuper, rolinherit, rolcreaterole, rolcreatedb, rolcanlogin, rolreplication,
  rolconnlimit, rolvaliduntil, rolbypassrls, rolconfig FROM pg_catalog.pg_roles r;
-- has: jobwire | t

SELECT member, roleid, admin_option FROM pg_catalog.pg_auth_members WHERE admin_option ORDER BY member, roleid::text;
-- no rows

SELECT t.oid::bigint, spcname, t.xmin, pg_catalog.pg_get_userbyid(spcowner), pg_catalog.pg_tablespace_location(t.oid), spcoptions
FROM pg_catalog.pg_tablespace t;
-- has: 1663 | pg_default

SELECT count(*) > 0 FROM (
  SELECT oid, spcacl FROM pg_catalog.pg_tablespace UNION ALL SELECT oid, datacl FROM pg_catalog.pg_database
  UNION ALL SELECT oid, fdwacl FROM pg_catalog.pg_foreign_data_wrapper UNION ALL SELECT oid, lanacl FROM pg_catalog.pg_language
  UNION ALL SELECT oid, nspacl FROM pg_catalog.pg_namespace UNION ALL SELECT oid, srvacl FROM pg_catalog.pg_foreign_server
  UNION ALL SELECT oid, relacl FROM pg_catalog.pg_class UNION ALL SELECT oid, proacl FROM pg_catalog.pg_proc
  UNION ALL SELECT oid, typacl FROM pg_catalog.pg_type UNION ALL SELECT attrelid, attacl FROM pg_catalog.pg_attribute) grants;
-- row: t

-- The database's objects.
SELECT s.oid::bigint, s.xmin, nspname, note.description, pg_catalog.pg_get_userbyid(nspowner)
FROM pg_catalog.pg_namespace s LEFT JOIN pg_catalog.pg_description note ON note.objoid = s.oid;
-- has: 2200 | public

SELECT oid, xmin, evtname, evtevent, evtfoid, pg_catalog.pg_get_userbyid(evtowner), evttags, evtenabled = 'D'
FROM pg_catalog.pg_event_trigger;
-- no rows

SELECT w.oid, w.xmin, fdwname, fdwoptions, fdwowner, p.proname FROM pg_catalog.pg_foreign_data_wrapper w
LEFT OUTER JOIN pg_catalog.pg_proc p ON p.oid = w.fdwhandler OR p.oid = w.fdwvalidator;
-- no rows

SELECT s.oid, s.xmin, srvfdw, srvname, srvtype, srvversion, srvoptions, srvowner, ftrelid, ftoptions
FROM pg_catalog.pg_foreign_server s JOIN pg_catalog.pg_foreign_table ON ftserver = s.oid;
-- no rows

SELECT oid, umserver, pg_catalog.pg_get_userbyid(umuser) AS user, umoptions FROM pg_catalog.pg_user_mapping;
-- no rows

SELECT count(*) >= 0 FROM (
  SELECT m.oid, m.xmin, amname, amtype, pg_catalog.quote_ident(p.proname) FROM pg_am m JOIN pg_proc p ON p.oid = m.amhandler::oid) methods;
-- row: t

SELECT e.oid, e.xmin, extname, extnamespace, array(SELECT unnest FROM unnest(versions) WHERE unnest > extversion)
FROM pg_catalog.pg_extension e
LEFT JOIN (SELECT name, array_agg(version) AS versions FROM pg_available_extension_versions() GROUP BY name) v ON v.name = extname
WHERE extname <> 'plpgsql';
-- has: pgmq

SELECT l.oid, l.xmin, lanname, lanpltrusted, p.proname AS inline FROM pg_catalog.pg_language l
LEFT JOIN pg_catalog.pg_proc p ON p.oid IN (lanplcallfoid, laninline, lanvalidator);
-- has: internal

SELECT c.oid, c.xmin, castsource::oid, casttarget::oid, castfunc::oid, castcontext, castmethod FROM pg_cast c WHERE c.oid >= 16384;
-- no rows

SELECT objoid FROM pg_catalog.pg_description WHERE objoid >= 16384 AND classoid IN (
  'pg_catalog.pg_event_trigger'::regclass, 'pg_catalog.pg_am'::regclass, 'pg_catalog.pg_cast'::regclass,
  'pg_catalog.pg_foreign_data_wrapper'::regclass, 'pg_catalog.pg_foreign_server'::regclass, 'pg_catalog.pg_language'::regclass,
  'pg_catalog.pg_extension'::regclass, 'pg_catalog.pg_trigger'::regclass, 'pg_catalog.pg_rewrite'::regclass,
  'pg_catalog.pg_operator'::regclass, 'pg_catalog.pg_opclass'::regclass, 'pg_catalog.pg_opfamily'::regclass,
  'pg_catalog.pg_collation'::regclass, 'pg_catalog.pg_policy'::regclass);
-- no rows

-- A schema's objects: first their names, and then each kind.
SELECT oid, pg_catalog.translate(relkind, 'p', 'r') AS kind, relname FROM pg_catalog.pg_class WHERE relnamespace IN ($1)
UNION ALL SELECT oid, 'T', typname FROM pg_catalog.pg_type WHERE typnamespace IN ($1) AND typtype = 'e'::"char"
UNION ALL SELECT oid, 'C', collname FROM pg_catalog.pg_collation WHERE collnamespace IN ($1)
UNION ALL SELECT oid, 'O', oprname FROM pg_catalog.pg_operator WHERE oprnamespace IN ($1)
UNION ALL SELECT oid, 'c', opcname FROM pg_catalog.pg_opclass WHERE opcnamespace IN ($1)
UNION ALL SELECT oid, 'F', opfname FROM pg_catalog.pg_opfamily WHERE opfnamespace IN ($1)
UNION ALL SELECT oid, CASE WHEN prokind != 'a' THEN 'R' ELSE 'a' END, proname FROM pg_catalog.pg_proc WHERE pronamespace IN ($1);
-- bind: int8 2200
-- has: r | jobs
-- has: v | failed_jobs

SELECT c.xmin, relname, pg_catalog.format_type(seqtypid, null), seqstart, seqincrement, seqmin, seqmax, seqcache, seqcycle
FROM pg_catalog.pg_sequence JOIN pg_class c ON c.oid = seqrelid WHERE relnamespace = $1::oid AND seqcycle;
-- bind: int8 2200
-- no rows

SELECT t.xmin, typname, typcategory, typndims, typdefault, typnotnull, typowner FROM pg_catalog.pg_type t
WHERE typnamespace = $1::oid AND (typtype IN ('d', 'e') OR typtype = 'p' AND NOT typisdefined);
-- bind: int8 2200
-- no rows

SELECT relkind, relname, c.xmin, reltablespace, reloptions, relpersistence, relispartition, relam,
  (SELECT pg_catalog.array_agg(inhparent::bigint ORDER BY inhseqno)::varchar FROM pg_catalog.pg_inherits WHERE inhrelid = c.oid),
  pg_catalog.pg_get_partkeydef(c.oid), pg_catalog.pg_get_expr(relpartbound, c.oid)
FROM pg_catalog.pg_class c WHERE relnamespace = $1::oid
  AND pg_catalog.age(c.xmin) <= coalesce(nullif(greatest(pg_catalog.age($2::varchar::xid), -1), -1), 2147483647);
-- bind: int8 2200
-- bind: int8 0
-- has: r | jobs

WITH used AS (
  SELECT prorettype AS type_id FROM pg_catalog.pg_proc
  UNION SELECT DISTINCT unnest(proargtypes) FROM pg_catalog.pg_proc UNION SELECT DISTINCT unnest(proallargtypes) FROM pg_catalog.pg_proc
  UNION SELECT oprresult FROM pg_catalog.pg_operator UNION SELECT aggmtranstype::oid FROM pg_catalog.pg_aggregate)
SELECT type_id, pg_catalog.format_type(type_id, null) FROM used WHERE type_id <> 0;
-- has: 25 | text

WITH languages AS (SELECT oid AS language_id, lanname FROM pg_catalog.pg_language),
routines AS (
  SELECT proname, prolang AS language_id, xmin AS state, proargnames, proargmodes, proargtypes::int[], proallargtypes::int[],
    array_length(proargtypes, 1), pg_catalog.pg_get_expr(proargdefaults, 0), provariadic, proretset, provolatile, proisstrict,
    prosecdef, proconfig, procost, prorows AS rows, proleakproof, proparallel, prosrc,
    pg_catalog.pg_get_function_arguments(oid), pg_catalog.pg_get_function_result(oid), pg_catalog.pg_get_function_sqlbody(oid)
  FROM pg_catalog.pg_proc WHERE proname = 'ack')
SELECT * FROM routines NATURAL JOIN languages;
-- has: ack

SELECT p.xmin, aggtransfn::oid, aggtransfn::regproc::text, aggtranstype, aggfinalfn::regproc::varchar, agginitval,
  aggsortop::regoper::varchar, aggfinalextra, aggtransspace, aggmtransfn::oid, aggminvtransfn::oid, aggmtransspace, aggmfinalfn::oid,
  aggmfinalextra, aggminitval, aggkind, aggnumdirectargs, aggcombinefn::oid, aggserialfn::oid, aggdeserialfn::oid
FROM pg_catalog.pg_aggregate JOIN pg_catalog.pg_proc p ON aggfnoid = p.oid WHERE pronamespace = 2200;
-- no rows

SELECT xmin, oprname, oprkind, oprleft, oprright, oprcode::oid, oprcode::varchar, oprrest::varchar, oprjoin::varchar,
  oprcom::regoper::varchar, oprnegate::regoper::varchar, oprcanmerge, oprcanhash, oprowner
FROM pg_catalog.pg_operator WHERE oprnamespace = 2200;
-- no rows

SELECT xmin, collname, collcollate, collctype, collowner FROM pg_catalog.pg_collation WHERE collnamespace = 2200;
-- no rows

SELECT c.xmin, f.xmin, opcintype::regtype::varchar, opckeytype, opcdefault, opcmethod, opcowner, opfname, opfmethod, opfowner
FROM pg_catalog.pg_opclass c JOIN pg_catalog.pg_opfamily f ON f.oid = opcfamily WHERE opcnamespace = 2200;
-- no rows

SELECT o.oid, amopstrategy, amopopr::regoperator::varchar, amopsortfamily, amoplefttype::regtype::varchar, amoprighttype
FROM pg_catalog.pg_amop o JOIN pg_catalog.pg_opfamily f ON f.oid = amopfamily WHERE opfnamespace = 2200;
-- no rows

SELECT p.oid, amprocnum, amproc::oid, amproc::regprocedure::varchar, amproclefttype::regtype::varchar, amprocrighttype
FROM pg_catalog.pg_amproc p JOIN pg_catalog.pg_opfamily f ON f.oid = amprocfamily WHERE opfnamespace = 2200;
-- no rows

-- A table's parts.
SELECT attnum, attname, a.xmin, atttypmod, attndims, pg_catalog.format_type(atttypid, atttypmod), attnotnull,
  pg_catalog.pg_get_expr(adbin, attrelid), NOT attislocal, attfdwoptions, attisdropped, attidentity, attgenerated
FROM pg_catalog.pg_attribute a LEFT JOIN pg_catalog.pg_attrdef ON (attrelid, attnum) = (adrelid, adnum)
WHERE attrelid = 'jobs'::regclass AND attnum > 0 ORDER BY attnum;
-- has: 4 | payload | jsonb | t | '{}'::jsonb | f

SELECT c.relname, c.xmin, indisunique, indisprimary, indnullsnotdistinct, pg_catalog.pg_get_expr(indpred, indrelid), opcmethod
FROM pg_catalog.pg_index JOIN pg_catalog.pg_class c ON c.oid = indexrelid
LEFT JOIN pg_catalog.pg_opclass o ON o.oid = ANY(indclass) WHERE indrelid = 'jobs'::regclass;
-- has: jobs_pkey | t | t | f

SELECT place, place <= indnkeyatts, indkey[place - 1], indoption[place - 1], indcollation[place - 1], indclass[place - 1],
  indexprs IS NULL, pg_catalog.pg_get_indexdef(indexrelid, place::int, true), ordered
FROM pg_catalog.pg_index JOIN pg_catalog.pg_class c ON c.oid = indexrelid
CROSS JOIN unnest(indkey) WITH ORDINALITY u(u, place)
CROSS JOIN pg_catalog.pg_indexam_has_property(c.relam, 'can_order') ordered WHERE indrelid = 'jobs'::regclass;
-- has: 1 | t | 1 | 0 | t | id | t

SELECT c.xmin::varchar::bigint, conname, contype, conkey, conindid, confrelid, condeferrable, condeferred, confupdtype, confdeltype,
  connoinherit, pg_catalog.pg_get_expr(conbin, conrelid), confkey, conexclop::int[],
  array(SELECT unnest::regoper::varchar FROM unnest(conexclop))
FROM pg_catalog.pg_constraint c WHERE conrelid = 'jobs'::regclass;
-- has: jobs_pkey | p | {1}
-- like: max_attempts >= 1

SELECT oid, xmin, ev_class, pg_catalog.translate(ev_type, '1234', 'SUID'), ev_enabled, is_instead, pg_catalog.pg_get_ruledef(oid, true)
FROM pg_catalog.pg_rewrite WHERE ev_class = 'jobs'::regclass AND rulename != '_RETURN'::name;
-- no rows

SELECT oid, xmin, polname, polpermissive, polroles, polcmd, pg_get_expr(polqual, polrelid), pg_get_expr(polwithcheck, polrelid)
FROM pg_catalog.pg_policy;
-- no rows

SELECT oid, xmin, tgrelid, tgname, tgfoid, pg_catalog.encode(tgargs, 'escape'), tgtype, tgdeferrable, tginitdeferred, tgenabled,
  tgattr, tgconstraint != 0, tgoldtable, tgnewtable, pg_catalog.pg_get_triggerdef(oid, true)
FROM pg_catalog.pg_trigger WHERE NOT tgisinternal;
-- no rows

SELECT pg_catalog.pg_get_viewdef(oid, true) FROM pg_catalog.pg_class WHERE relname = 'failed_jobs';
-- like: retrying

SELECT objid, refobjsubid FROM pg_depend WHERE refclassid = 'pg_extension'::regclass::oid AND deptype = 'e' AND objid >= 16384;
-- no rows

-- The data editor.
SELECT t.*, CTID FROM public.jobs t ORDER BY id LIMIT 501;
-- total: priority = 10
