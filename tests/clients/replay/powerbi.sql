-- Queries of the kinds that Power BI sends through Npgsql 4, written for this test.
-- protocol: extended

-- Npgsql knows only the types that it finds here, and tells arrays by their receive function.
SELECT s.nspname, t.typname, t.oid, t.typrelid, t.typbasetype,
  CASE WHEN receiver.proname = 'array_recv' THEN 'a' ELSE t.typtype END AS kind,
  CASE WHEN receiver.proname = 'array_recv' THEN t.typelem WHEN t.typtype = 'r' THEN rngsubtype ELSE 0 END AS element,
  CASE WHEN receiver.proname IN ('array_recv', 'oidvectorrecv') THEN 1 ELSE 0 END AS pass
FROM pg_type AS t
JOIN pg_namespace AS s ON s.oid = t.typnamespace
JOIN pg_proc AS receiver ON receiver.oid = t.typreceive
LEFT OUTER JOIN pg_class AS c ON c.oid = t.typrelid
LEFT OUTER JOIN pg_type AS e ON e.oid = t.typelem
LEFT OUTER JOIN pg_range ON rngtypid = t.oid
WHERE t.typtype IN ('b', 'r', 'e', 'd') OR c.relkind = 'c' OR e.typname IN ('record', 'void')
ORDER BY pass;
-- has: pg_catalog | bool | 16 | b
-- has: pg_catalog | name | 19 | b
-- has: pg_catalog | int8 | 20 | b
-- has: pg_catalog | int4 | 23 | b
-- has: pg_catalog | text | 25 | b
-- has: pg_catalog | float8 | 701 | b
-- has: pg_catalog | varchar | 1043 | b
-- has: pg_catalog | timestamptz | 1184 | b
-- has: pg_catalog | interval | 1186 | b
-- has: pg_catalog | numeric | 1700 | b
-- has: pg_catalog | jsonb | 3802 | b
-- has: pg_catalog | _text | 1009 | a | 25

SELECT t.oid, a.attname, a.atttypid FROM pg_type AS t
JOIN pg_class AS c ON c.oid = t.typrelid JOIN pg_attribute AS a ON a.attrelid = t.typrelid
WHERE t.typtype = 'c' AND c.relkind = 'c' AND attnum > 0 AND NOT attisdropped ORDER BY t.oid, attnum;
-- no rows

SELECT pg_type.oid, enumlabel FROM pg_enum JOIN pg_type ON enumtypid = pg_type.oid ORDER BY oid, enumsortorder;
-- no rows

SELECT character_set_name FROM INFORMATION_SCHEMA.character_sets;
-- row: UTF8

-- Its pool sends this between any two queries.
DISCARD ALL;

-- The navigator: tables, columns, relationships and keys.
SELECT TABLE_SCHEMA, TABLE_NAME, TABLE_TYPE FROM INFORMATION_SCHEMA.tables
WHERE TABLE_SCHEMA NOT IN ('pg_catalog', 'information_schema') ORDER BY 1, 2;
-- has: public | jobs | BASE TABLE
-- has: public | failed_jobs | VIEW

SELECT COLUMN_NAME, ORDINAL_POSITION, IS_NULLABLE,
  CASE WHEN data_type LIKE '%unsigned%' THEN data_type || '!' ELSE data_type END AS DATA_TYPE
FROM INFORMATION_SCHEMA.columns WHERE TABLE_NAME = 'jobs' AND TABLE_SCHEMA = 'public' ORDER BY ORDINAL_POSITION;
-- has: id | 1 | NO | bigint
-- has: timeout | 13 | YES | interval

SELECT parent.COLUMN_NAME, child.TABLE_NAME, link.CONSTRAINT_SCHEMA || '_' || link.CONSTRAINT_NAME AS label
FROM (SELECT DISTINCT constraint_catalog, constraint_schema, constraint_name, unique_constraint_schema, unique_constraint_name
      FROM INFORMATION_SCHEMA.REFERENTIAL_CONSTRAINTS) link
INNER JOIN INFORMATION_SCHEMA.KEY_COLUMN_USAGE child ON child.CONSTRAINT_NAME = link.CONSTRAINT_NAME
INNER JOIN INFORMATION_SCHEMA.KEY_COLUMN_USAGE parent ON parent.CONSTRAINT_NAME = link.UNIQUE_CONSTRAINT_NAME
WHERE parent.TABLE_NAME = 'jobs' AND parent.ORDINAL_POSITION = child.ORDINAL_POSITION ORDER BY label;
-- no rows

SELECT c.CONSTRAINT_SCHEMA || '_' || c.CONSTRAINT_NAME, k.COLUMN_NAME, k.ORDINAL_POSITION, c.CONSTRAINT_TYPE
FROM INFORMATION_SCHEMA.table_constraints c INNER JOIN INFORMATION_SCHEMA.key_column_usage k
  ON k.CONSTRAINT_NAME = c.CONSTRAINT_NAME AND k.TABLE_SCHEMA = c.TABLE_SCHEMA AND k.TABLE_NAME = c.TABLE_NAME
WHERE c.TABLE_NAME = 'jobs' AND c.CONSTRAINT_TYPE IN ('UNIQUE', 'PRIMARY KEY')
ORDER BY c.CONSTRAINT_SCHEMA || '_' || c.CONSTRAINT_NAME, k.ORDINAL_POSITION;
-- row: public_jobs_pkey | id | 1 | PRIMARY KEY

SELECT C.RELNAME, PG_TOTAL_RELATION_SIZE(C.OID) FROM PG_CLASS C WHERE C.RELNAME = 'jobs';
-- has: jobs

-- A preview, and the steps that it folds into SQL.
SELECT "$Table"."id" AS "id", "$Table"."type" AS "type", "$Table"."payload" AS "payload", "$Table"."after" AS "after"
FROM "public"."jobs" "$Table" ORDER BY "$Table"."id" LIMIT 1;
-- has: 1 | welcome | NULL

SELECT "rows"."queue" AS "queue", count(1) AS "a0", sum(cast("rows"."priority" AS decimal)) AS "a1"
FROM (SELECT "_"."queue", "_"."priority" FROM "public"."jobs" "_"
      WHERE "_"."run_at" >= timestamp '2024-03-05 00:00:00' AND "_"."type" IN ('export', 'reminder')) "rows"
GROUP BY "queue" ORDER BY "queue" LIMIT 1000001;
-- row: emails | 1 | 0
-- row: reports | 2 | 10
