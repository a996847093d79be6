-- Queries of the kinds that Metabase sends through JDBC, written for this test.
-- protocol: extended

SET application_name = 'Metabase v0.55.1';

SHOW TRANSACTION ISOLATION LEVEL;
-- row: read committed

SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL READ UNCOMMITTED;

show timezone;
-- row: UTC

-- A sync lists the tables with their comments. Without a row estimate, it does not use TABLESAMPLE.
SELECT "c"."relname" AS "name",
       CASE "c"."relkind" WHEN 'r' THEN 'TABLE' WHEN 'v' THEN 'VIEW' ELSE NULL END AS "type",
       "d"."description" IS NOT NULL AS "described", NULLIF("s"."n_live_tup", $1) AS "estimate"
FROM "pg_catalog"."pg_class" AS "c"
INNER JOIN "pg_catalog"."pg_namespace" AS "n" ON "n"."oid" = "c"."relnamespace"
LEFT JOIN "pg_catalog"."pg_description" AS "d"
  ON ("d"."objoid" = "c"."oid") AND ("d"."objsubid" = $2) AND ("d"."classoid" = 'pg_class'::regclass)
LEFT JOIN "pg_stat_user_tables" AS "s" ON ("s"."schemaname" = "n"."nspname") AND ("s"."relname" = "c"."relname")
WHERE ("n"."nspname" !~ $3) AND ("n"."nspname" IN ($4)) AND c.relkind in ('r', 'p', 'v', 'f', 'm')
ORDER BY "type" ASC, "name" ASC;
-- bind: int8 0
-- bind: int8 0
-- bind: varchar ^pg_
-- bind: varchar public
-- has: jobs | TABLE | t | NULL
-- has: job_history | TABLE | t | NULL
-- has: failed_jobs | VIEW | t | NULL
-- lacks: pg_class

-- It keeps those that it may read. The result's columns are named with reserved words.
with allowed as (
  select NULL as role, r.schemaname as schema, r.name as table,
         pg_catalog.has_any_column_privilege(current_user, '"' || r.schemaname || '"."' || replace(r.name, '"', '""') || '"', 'select') as select,
         pg_catalog.has_any_column_privilege(current_user, '"' || r.schemaname || '"."' || r.name || '"', 'update') as update,
         pg_catalog.has_table_privilege(current_user, '"' || r.schemaname || '"."' || r.name || '"', 'delete') as delete
  from (select schemaname, tablename as name from pg_catalog.pg_tables
        union select schemaname, viewname from pg_catalog.pg_views
        union select schemaname, matviewname from pg_catalog.pg_matviews) r
  where r.schemaname !~ '^pg_' and r.schemaname <> 'information_schema'
    and pg_catalog.has_schema_privilege(current_user, r.schemaname, 'usage'))
select a.* from allowed a;
-- has: NULL | public | jobs | t | t | t
-- has: NULL | public | job_history | t
-- has: NULL | public | failed_jobs | t

SELECT TRUE AS "_" FROM "public"."job_history" WHERE 1 <> 1 LIMIT 0;
-- no rows

SELECT nspname, typname FROM pg_type t JOIN pg_namespace n ON n.oid = t.typnamespace
WHERE t.oid IN (SELECT DISTINCT enumtypid FROM pg_enum);
-- no rows

-- The columns of tables and views come from information_schema, and those of materialized views do not.
SELECT "c"."table_name" AS "table-name", "c"."column_name" AS "name",
       CASE WHEN "c"."udt_schema" IN ('public', 'pg_catalog') THEN FORMAT('%s', "c"."udt_name")
            ELSE FORMAT('"%s"."%s"', "c"."udt_schema", "c"."udt_name") END AS "database-type",
       "c"."ordinal_position" - 1 AS "database-position", "k"."column_name" IS NOT NULL AS "pk?",
       ("column_default" IS NULL OR LOWER("column_default") = 'null') AND "is_nullable" = 'NO'
         AND NOT ("is_identity" <> 'NO' OR "is_generated" = $1) AND "k"."column_name" IS NULL AS "required",
       COL_DESCRIPTION(CAST(CAST(FORMAT('%I.%I', CAST("c"."table_schema" AS TEXT), CAST("c"."table_name" AS TEXT))
         AS REGCLASS) AS OID), "c"."ordinal_position") IS NOT NULL AS "described",
       "column_default" AS "default"
FROM "information_schema"."columns" AS "c"
LEFT JOIN (SELECT "u"."table_schema", "u"."table_name", "u"."column_name"
           FROM "information_schema"."table_constraints" AS "t"
           INNER JOIN "information_schema"."key_column_usage" AS "u"
             ON ("u"."constraint_name" = "t"."constraint_name") AND ("u"."table_name" = "t"."table_name")
           WHERE "t"."constraint_type" = 'PRIMARY KEY') AS "k"
  ON ("k"."table_schema" = "c"."table_schema") AND ("k"."table_name" = "c"."table_name") AND ("k"."column_name" = "c"."column_name")
WHERE c.table_schema !~ '^information_schema|pg_' AND ("c"."table_schema" IN ($2))
UNION ALL
SELECT "r"."relname", "a"."attname", FORMAT('%s', "t"."typname"), "a"."attnum" - 1, FALSE, FALSE,
       COL_DESCRIPTION("r"."oid", "a"."attnum") IS NOT NULL, NULL
FROM "pg_catalog"."pg_class" AS "r"
INNER JOIN "pg_catalog"."pg_attribute" AS "a" ON "a"."attrelid" = "r"."oid"
INNER JOIN "pg_catalog"."pg_type" AS "t" ON "t"."oid" = "a"."atttypid"
WHERE ("r"."relkind" = 'm') AND ("a"."attnum" >= 1)
ORDER BY "table-name" ASC, "database-position" ASC;
-- bind: varchar ALWAYS
-- bind: varchar public
-- has: jobs | id | int8 | 0 | t | f | t
-- has: jobs | type | text | 2 | f | t | t | NULL
-- has: jobs | payload | jsonb | 3 | f | f | t | '{}'::jsonb
-- has: job_history | minute | timestamptz | 0 | f
-- has: workers | channels | _text | 3

SELECT "r"."relname", "a"."attname" FROM "pg_constraint" AS "c"
INNER JOIN "pg_class" AS "r" ON "r"."oid" = "c"."conrelid"
INNER JOIN "pg_attribute" AS "a" ON "a"."attrelid" = "c"."conrelid"
INNER JOIN "pg_attribute" AS "to" ON "to"."attrelid" = "c"."confrelid"
WHERE ("c"."contype" = 'f'::char) AND ("a"."attnum" = ANY(c.conkey)) AND ("to"."attnum" = ANY(c.confkey));
-- no rows

SELECT "k"."table-name", TRIM(BOTH '"' FROM PG_CATALOG.PG_GET_INDEXDEF("k"."index", "k"."place", FALSE)) AS "field-name"
FROM (SELECT "r"."relname" AS "table-name", "i"."indexrelid" AS "index",
             (INFORMATION_SCHEMA._PG_EXPANDARRAY("i"."indkey"))."n" AS "place"
      FROM "pg_catalog"."pg_index" AS "i" INNER JOIN "pg_catalog"."pg_class" AS "r" ON "r"."oid" = "i"."indrelid"
      WHERE PG_CATALOG.PG_GET_EXPR("i"."indpred", "i"."indrelid") IS NULL) AS "k"
WHERE "k"."place" = $1;
-- bind: int8 1
-- has: jobs | id

-- It samples rows, the values of short columns, and the keys inside JSON.
SELECT "source"."start" AS "start", "source"."timeout" AS "timeout"
FROM (SELECT SUBSTRING("public"."jobs"."type", 1, 1234) AS "start", "public"."jobs"."timeout" AS "timeout"
      FROM "public"."jobs") AS "source" LIMIT 10000;
-- has: welcome | NULL

SELECT "public"."jobs"."status" AS "status" FROM "public"."jobs"
GROUP BY "public"."jobs"."status" ORDER BY "public"."jobs"."status" ASC LIMIT 1000;
-- row: completed
-- row: dead
-- row: ready

SELECT CASE WHEN $1 < LENGTH(CAST("public"."jobs"."payload" AS text)) THEN NULL ELSE "public"."jobs"."payload" END AS "payload"
FROM "public"."jobs"
INNER JOIN ((SELECT "id" FROM "public"."jobs" ORDER BY "id" ASC LIMIT $2)
      UNION (SELECT "id" FROM "public"."jobs" ORDER BY "id" DESC LIMIT $3)) AS "ends"
  ON "ends"."id" = "public"."jobs"."id" ORDER BY "public"."jobs"."id";
-- bind: int8 50000
-- bind: int8 1
-- bind: int8 1
-- row: {"plan": "free", "user": 1}
-- row: {"plan": "pro", "user": 6}

-- Questions run in a read-only transaction, in the report's time zone.
SET SESSION TIMEZONE TO 'Europe/Berlin';

BEGIN READ ONLY;

SELECT DATE_TRUNC('minute', "public"."job_history"."minute") AS "minute", SUM("public"."job_history"."completed") AS "sum"
FROM "public"."job_history"
WHERE ("public"."job_history"."minute" >= CAST(CAST((NOW() + INTERVAL '-30 day') AS date) AS timestamptz))
  AND ("public"."job_history"."minute" < DATE_TRUNC('hour', (NOW() + INTERVAL '1 hour')))
GROUP BY DATE_TRUNC('minute', "public"."job_history"."minute")
ORDER BY DATE_TRUNC('minute', "public"."job_history"."minute") ASC;
-- total: sum = 3

SELECT CAST("public"."jobs"."run_at" AS date) AS "run_at", COUNT(*) AS "count" FROM "public"."jobs"
WHERE "public"."jobs"."run_at" >= $1 AND (LOWER("public"."jobs"."queue") LIKE $2)
GROUP BY CAST("public"."jobs"."run_at" AS date) ORDER BY CAST("public"."jobs"."run_at" AS date) ASC;
-- bind: timestamptz 2024-03-01 00:00:00+01
-- bind: varchar %mail%
-- row: 2024-03-04 | 3
-- row: 2024-03-06 | 1

-- Weeks that start on Sunday, with a running total.
SELECT "source"."week" AS "week", SUM(COUNT(*)) OVER (ORDER BY "source"."week" ASC ROWS UNBOUNDED PRECEDING) AS "count"
FROM (SELECT (DATE_TRUNC('week', ("public"."jobs"."run_at" + INTERVAL '1 day')) + INTERVAL '-1 day') AS "week"
      FROM "public"."jobs") AS "source"
GROUP BY "source"."week" ORDER BY "source"."week" ASC;
-- row: 2024-03-03 00:00:00+01 | 4
-- row: 2024-03-31 00:00:00+01 | 6

SELECT CAST(extract(dow from "run_at") AS integer) + 1 AS "day", COUNT(DISTINCT "type") AS "types",
       SUM(CASE WHEN "status" = 'completed' THEN 1 ELSE 0.0 END) / COUNT(*) > 0.5 AS "mostly_done",
       PERCENTILE_CONT(0.5) WITHIN GROUP (ORDER BY "priority") AS "median",
       CAST(SUM("priority") AS DOUBLE PRECISION) / NULLIF(CAST(COUNT(*) AS DOUBLE PRECISION), 0.0) AS "mean"
FROM "public"."jobs" GROUP BY 1 ORDER BY 1;
-- row: 2 | 3 | t | 0 | 2
-- row: 4 | 1 | f | 0 | 0

-- A histogram.
SELECT FLOOR((("priority" - 0.0) / 2.5)) * 2.5 AS "priority", COUNT(*) AS "count" FROM "public"."jobs"
GROUP BY FLOOR((("priority" - 0.0) / 2.5)) * 2.5 ORDER BY FLOOR((("priority" - 0.0) / 2.5)) * 2.5 ASC;
-- row: 0.0 | 4
-- row: 5.0 | 2

-- A key inside the payload acts as a column.
SELECT ("public"."jobs"."payload"#>> (array[$1]::text[]))::text AS "payload → plan",
       SUM(("public"."jobs"."payload"#>> (array[$2]::text[]))::decimal) AS "sum"
FROM "public"."jobs" GROUP BY "payload → plan" ORDER BY "payload → plan" ASC;
-- bind: varchar plan
-- bind: varchar user
-- row: free | 9
-- row: pro | 12

-- Custom columns over a join.
SELECT substring("Errors"."error" FROM $1) AS "match", CONCAT("public"."jobs"."queue", $2, "public"."jobs"."type") AS "label",
       TIMEZONE($3, "public"."jobs"."run_at") AS "in_tokyo",
       CAST(extract(month from AGE(DATE_TRUNC('day', $4), DATE_TRUNC('day', "public"."jobs"."run_at"))) AS integer) AS "months"
FROM "public"."jobs" INNER JOIN "public"."job_errors" AS "Errors" ON "public"."jobs"."id" = "Errors"."job_id" LIMIT 2000;
-- bind: varchar ^b[a-z]{2}
-- bind: varchar /
-- bind: varchar Asia/Tokyo
-- bind: timestamptz 2024-06-10 12:00:00+02
-- row: bou | emails/reminder | 2024-03-04 19:07:00 | 3

-- A pivot table.
SELECT "queue", GROUPING("queue") AS "pivot-grouping", COUNT(*) FROM "public"."jobs"
GROUP BY GROUPING SETS (("queue"), ()) ORDER BY GROUPING("queue") ASC, "queue" ASC;
-- row: emails | 0 | 4
-- row: reports | 0 | 2
-- row: NULL | 1 | 6

ROLLBACK;

DISCARD ALL;
