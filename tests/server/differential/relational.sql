-- The shapes of a query, chosen where engines tend to differ from PostgreSQL.
-- An ORDER BY here must leave no ties between rows that differ.

-- Joins
select j.id, e.attempt, e.error from jobs j join job_errors e on e.job_id = j.id order by 1, 2;
select j.id, count(e.job_id), count(*) from jobs j left join job_errors e on e.job_id = j.id group by j.id order by 1;
select j.id, e.error from jobs j left join job_errors e on e.job_id = j.id and e.attempt > 1 and j.queue = 'b';
select j.id from jobs j left join job_errors e on e.job_id = j.id where e.job_id is null order by 1;
select e.attempt, j.id from job_errors e right join jobs j on j.id = e.job_id where j.priority > 0;
select a.id, b.id from (select * from jobs where queue = 'a') a full join (select * from jobs where queue = 'b') b on a.priority = b.priority;
select * from (select queue, count(*) as n from failed_jobs group by 1) f full join (values ('b', 1), ('z', 2)) v(queue, m) using (queue);
select * from (select id, queue from jobs) j join queue_stats using (queue) order by id;
select * from (select type, id as job_id from jobs) j natural join job_errors;
select queue, j.queue, f.queue from jobs j left join failed_jobs f using (queue, id);
select * from (select 1::int as x) a join (select 1::bigint as x) b using (x);
select q.queue, s from queue_stats q cross join (values ('ready'), ('dead')) v(s) order by 1, 2;
select a.id, b.id from jobs a join jobs b on a.priority < b.priority and a.queue = b.queue;
select a.id, b.id from jobs a join jobs b on a.strand = b.strand and a.id < b.id;
select count(*) from jobs a join jobs b on a.strand is not distinct from b.strand;
select a.id, b.id from jobs a join jobs b on a.id = b.priority or a.id = b.attempts;
select j.id, x.one from jobs j left join (select job_id, 1 as one from job_errors where attempt = 1) x on x.job_id = j.id;
select j.id, e.attempt, q.dead from jobs j left join (job_errors e join queue_stats q on q.queue = 'b') on e.job_id = j.id;
select j.id, w.application_name, w.channels from jobs j join workers w on j.worker like w.application_name || '%';
select * from jobs a join jobs b on a.id = b.id + 1 where a.id = 2;
select q.queue, x.id from queue_stats q cross join lateral (select id from jobs where queue = q.queue order by priority, id limit 2) x order by 1, 2;
select j.id, e.error from jobs j left join lateral (select error from job_errors where job_id = j.id order by attempt desc limit 1) e on true order by 1;
select j.id, x.n, x.top from jobs j, lateral (select count(*) as n, max(attempt) as top from job_errors where job_id = j.id) x;
select id, twice, more from jobs, lateral (select priority * 2 as twice) a, lateral (select twice + 1 as more) b;

-- Aggregates
select count(*), count(strand), count(distinct strand), count(distinct priority) from jobs;
select count(*), sum(priority), avg(id), min(queue), array_agg(id), string_agg(type, ','), bool_and(true) from jobs where false;
select queue, count(*) from jobs where id < 0 group by queue;
select queue, sum(priority) filter (where status = 'dead'), count(*) filter (where strand is null) from jobs group by 1 order by 1;
select sum(distinct priority), avg(distinct priority), count(distinct type) filter (where priority > 0) from jobs;
select count(distinct (queue, type)) from jobs;
select string_agg(distinct type, ', ' order by type desc), array_agg(distinct strand order by strand) from jobs;
select queue, array_agg(id order by priority desc, id), array_agg(strand order by id desc) from jobs group by 1;
select queue, (array_agg(type order by id desc))[1] from jobs group by 1;
select queue, bool_or(status = 'dead'), bool_and(strand = 's1'), every(priority >= 0) from jobs group by 1;
select sum(priority::smallint), sum(id), sum(backoff_exponent), sum(timeout), avg(timeout), avg(priority::numeric(5, 2)) from jobs;
select stddev(priority), variance(priority), stddev_pop(backoff_exponent), var_pop(id) from jobs;
select queue, stddev_samp(priority::float8), corr(id, priority) from jobs group by 1;
select min(type), max(type), min(timeout), max(run_at), bit_or(priority), bit_and(max_attempts) from jobs;
select queue, round(100.0 * count(*) filter (where attempts > 0) / count(*), 1) as percent, sum(priority) / count(*) from jobs group by 1;
select jsonb_object_agg(queue, ready), jsonb_agg(queue order by queue desc) from queue_stats;
select queue, sum(enqueued), sum(completed), sum(run_seconds) / nullif(sum(taken), 0) from job_history group by 1;
select priority / 2 as half, count(*) from jobs group by half order by half;
select priority % 2 as priority, count(*) from jobs group by priority;
select upper(queue) || '!', count(*) from jobs group by upper(queue);
select j.id, j.type, j.payload, count(e.attempt) from jobs j left join job_errors e on e.job_id = j.id group by j.id;
select payload, count(*) from jobs group by payload;
select queue from jobs group by queue having count(*) > 2 and max(priority) > 0 order by sum(id) desc, queue;
select 1 from jobs having count(*) > 1000;
select type, mode() within group (order by priority) from jobs group by 1;
select queue, percentile_cont(0.25) within group (order by priority desc), percentile_disc(0.9) within group (order by type) from jobs group by 1;
select percentile_disc(array[0, 0.5, 1]) within group (order by id) filter (where queue = 'a') from jobs;
select percentile_cont(0.5) within group (order by timeout), percentile_cont(0.5) within group (order by priority) filter (where false) from jobs;

-- Grouping sets
select queue, type, count(*), grouping(queue, type) from jobs group by cube (queue, type);
select strand, grouping(strand), count(*) from jobs group by rollup (strand) order by 2, 1;
select queue, status, sum(priority) from jobs group by grouping sets ((queue), (status), ());
select queue, type, status, count(*) from jobs group by queue, rollup ((type, status));
select queue, count(*) from jobs where false group by rollup (queue);
select queue, count(*) from jobs group by grouping sets ((queue), (queue));
select case when grouping(queue) = 1 then 'all' else queue end as queue, count(distinct type) from jobs group by rollup (jobs.queue) order by grouping(queue), 1;
select queue, count(*) from jobs group by rollup (queue) having queue is null or queue = 'a';

-- Windows
select id, rank() over w, dense_rank() over w, percent_rank() over w, cume_dist() over w from jobs window w as (order by priority);
select id, ntile(4) over (order by id), count(*) over (), row_number() over (order by strand desc, id) from jobs;
select id, sum(id) over (order by priority), avg(priority) over (partition by queue) from jobs;
select id, sum(priority) over (order by id rows between 1 preceding and 1 following), avg(priority) over (order by id rows 2 preceding) from jobs;
select id, sum(id) over w, count(*) over w, min(id) over w from jobs window w as (order by id rows between 3 preceding and 2 preceding);
select id, count(*) over (order by priority range between 2 preceding and current row) from jobs;
select id, count(*) over (order by run_at range between interval '1 day' preceding and current row) from jobs;
select id, sum(id) over (order by priority groups between 1 preceding and 1 following) from jobs;
select id, first_value(type) over w, last_value(type) over w, nth_value(type, 2) over w from jobs window w as (partition by queue order by id);
select id, last_value(strand) over (w order by id rows between unbounded preceding and unbounded following) from jobs window w as (partition by queue);
select id, lag(priority, 2, -9) over (order by id), lead(strand) over (order by id), created_at - lag(created_at) over (order by id) from jobs;
select id, count(*) filter (where attempts > 0) over (order by id), string_agg(queue, '') over (order by id), array_agg(id) over (partition by queue order by id) from jobs;
select queue, count(*), round(count(*) / sum(count(*)) over (), 3), rank() over (order by count(*) desc) from jobs group by 1;
select * from (select queue, id, row_number() over (partition by queue order by priority, id) as place from jobs) t where place <= 2;
select * from (select id, count(*) over () from jobs) t where id = 3;
select distinct queue, max(priority) over (partition by queue) from jobs;
select id from jobs order by row_number() over (partition by queue order by id), queue limit 6;

-- CTEs
with a as (select * from jobs where queue = 'a'), b(n) as (select count(*) from a) select id, n from a, b;
with t as materialized (select queue, count(*) as n from jobs group by 1) select x.queue, y.queue from t x join t y on x.n > y.n;
with jobs as (select id + 100 as id from jobs) select min(id) from jobs;
with t as (select 1 as n) select * from (with t as (select n + 1 as n from t) select * from t) u, t;
with recursive t(n, f) as (values (1, 1::numeric) union all select n + 1, f * (n + 1) from t where n < 25) select max(f) from t;
with recursive t(n) as (select 0 union select (n + 1) % 4 from t) select * from t;
with recursive chain as (select id, array[id] as path from jobs where id = 1 union all select j.id, path || j.id from chain c join jobs j on j.id = c.id * 2) select * from chain;
with recursive t(n) as (select 1 union all select n + 1 from t) select n from t limit 3;

-- Subqueries
select id from jobs where id in (select job_id from job_errors);
select id from jobs where type not in (select strand from jobs);
select id from jobs where strand not in (select strand from jobs where strand = 's1');
select id from jobs where strand not in (select strand from jobs where false);
select id, strand in (select strand from jobs where queue = 'b'), priority not in (1, null) from jobs;
select id from jobs j where not exists (select from job_errors where job_id = j.id);
select id, exists (select 1 from job_errors where job_id = jobs.id) from jobs;
select id from jobs j where priority = 5 or exists (select 1 from job_errors where job_id = j.id);
select id from jobs j where priority > (select avg(priority) from jobs where queue = j.queue);
select id, (select error from job_errors where job_id = j.id order by attempt desc limit 1) from jobs j;
select id, (select count(*) from jobs k where k.priority < j.priority) from jobs j;
select id from jobs j where (select count(*) from job_errors where job_id = j.id) = 0;
select id from jobs where priority >= all (select priority from jobs);
select id, priority > any (select nullif(priority, 0) from jobs), priority < all (select 1 where false) from jobs;
select id from jobs where (queue, priority) in (select queue, min(priority) from jobs group by 1);
select queue, array(select id from jobs where queue = q.queue and status = 'ready' order by id desc) from queue_stats q;
select queue, (select ready from queue_stats s where s.queue = j.queue), count(*) from jobs j group by queue having count(*) > (select 1);
select queue from queue_stats q where exists (select 1 from jobs j where j.queue = q.queue and exists (select 1 from job_errors where job_id = j.id and attempt <= q.dead));
select id from jobs j order by (select max(attempt) from job_errors where job_id = j.id) desc nulls last, id;
select (select id from jobs where false), (select max(id) from jobs);

-- Set operations, DISTINCT and VALUES
select strand from jobs union select null order by 1;
select priority from jobs union all select 1.5 order by 1 desc limit 8;
select id from jobs where id < 3 union all select priority from jobs where id < 3;
select type from jobs where queue = 'a' intersect all select type from jobs where queue <> 'a';
select strand from jobs except all select strand from jobs where queue = 'a';
select id from jobs except select job_id from job_errors order by id;
select 1 as n union select 2 intersect select 3;
(select id from jobs order by id limit 2) union all (select id from jobs order by id desc limit 2) order by 1;
select 1.0 union select 1.00;
select distinct queue, strand from jobs order by strand nulls first, queue;
select distinct on (queue, type) queue, type, id from jobs order by queue, type, priority desc, id;
select distinct on (priority > 0) id from jobs order by priority > 0, id desc;
select distinct on (1) queue, type, count(*) from jobs group by 1, 2 order by 1, 3 desc, 2 limit 3;
values (1, 'a'), (2.5, null), (null, 'c') order by 1 desc;
select * from (values (1, 'x'), (3000000000, 'y')) v(n);
table queue_stats;

-- Types, NULLs and order
select id, case status when 'ready' then 1 when 'dead' then 2.5 end, case when strand = 's1' then id else priority end from jobs;
select id, case when priority <> 0 then 10 / priority end from jobs;
select coalesce(strand, type), coalesce(timeout, '1 hour'), nullif(priority, 0), greatest(id, priority, null), least(finished_at, taken_at) from jobs;
select null, 'a', 1 = null, null::int is distinct from 1, true or null, false and null;
select id from jobs where not (strand = 's1') or (strand = 's2') is unknown;
select id from jobs where id in ('1', 2.0, 3.5) or priority between 5 and 9;
select id from jobs where (priority, id) > (0, 5) order by priority, id limit 4;
select id, strand from jobs order by strand desc, id;
select id from jobs order by timeout nulls first, finished_at desc nulls last, id;
select -id as id from jobs order by id;
select -id as id from jobs order by id + 0;
select n from (values (10), (9.5), (-1), (100.25)) v(n) order by n;
select id from jobs order by id limit all offset 11;
select id from jobs order by id limit null offset null;
select id from jobs order by id desc offset 2 rows fetch next row only;
select id from jobs order by id limit (select count(*) from queue_stats);
select priority from jobs order by priority fetch first 3 rows with ties;
select * from (select id, queue from jobs order by id limit 5) t where queue = 'b';

-- Set-returning functions
select * from generate_series(10, 1, -4) with ordinality;
select id, g from jobs, generate_series(1, attempts) g;
select id, generate_series(1, attempts) from jobs;
select generate_series(1, 3), unnest(array['a', 'b']);
select * from unnest(array[1, 2], array['a', 'b', 'c']) as t(n, s);
select s, count(id) from unnest(array['ready', 'lost']) with ordinality u(s, place) left join jobs on status = s group by s, place order by place;
select id, key, value from jobs left join lateral jsonb_each(payload) on true;
select g from generate_series(1, (select max(id) + 2 from jobs)) g where g not in (select id from jobs);

-- Column names
select id::text, 1::bigint, (id), -id, true, array[id], case when true then id end, coalesce(id, 0), interval '1 day', id as "Id" from jobs where id = 1;
select j.*, 1 as id from failed_jobs j order by j.id;
select x, public.jobs.id from public.jobs, (select 1) t(x) where jobs.id = 1;
select from jobs;

-- Parameters
select id from jobs where id = $1; -- parameters: [2]
select id from jobs where priority between $1 and $2 and run_at < $3 order by id offset $4; -- parameters: [0, 5, "2090-01-01", 1]
select id from jobs where $1::text is null or strand = $1; -- parameters: [null]
select id from jobs where payload @> $1 or id = any($2); -- parameters: [{"k": "y"}, [5, 6]]
select $1, $2 + 1, coalesce($3, id) from jobs where type in ($4, 'none'); -- parameters: ["x", 2, null, "email"]
select queue from jobs group by 1 having count(*) > $1 and avg(priority) < $2; -- parameters: [1, 3.5]
select id from jobs where id = $1; -- parameters: ["one"]

-- Cursors
begin;
declare page cursor for select id, queue from jobs order by id desc;
fetch 2 from page;
move 3 in page;
fetch next from page;
fetch all from page;
fetch page;
close page;
declare kept cursor with hold for select queue, count(*) from jobs group by 1 order by 1;
commit;
fetch forward 2 from kept;
close kept;
fetch kept;
declare outside cursor for select 1;

-- Errors
select queue, type from jobs group by queue;
select id from jobs where count(*) > 1;
select max(count(*)) from jobs;
select id from jobs where row_number() over () = 1;
select id from jobs a, jobs b;
select 1 from jobs, jobs;
select jobs.id from jobs j;
select id from jobs order by 2;
select distinct queue from jobs order by id;
select distinct on (queue) id from jobs order by id;
select (select id from jobs);
select id from jobs where id in (select id, queue from jobs);
select id from jobs union select queue from jobs;
select 1 union select 1, 2;
select id from jobs where queue = 1;
select id from jobs where priority;
select sum(queue) from jobs;
select id from jobs limit -1;
select id from jobs offset -1;
select 1 / priority from jobs;
select queue::int from jobs;
select percentile_cont(2) within group (order by id) from jobs;

-- Types, whole rows, brackets and volatile calls.
select 7 / nullif(count(*), 0.0), nullif(1, 2::bigint), nullif(1, 2::float8) from jobs;
select count(e.*), count(e), count(to_jsonb(e)) from jobs j left join job_errors e on e.job_id = j.id;
select jsonb_agg(x), max(x->>0), sum(x::int) from jsonb_array_elements('[1, 2]') x;
select count(x), string_agg(x, ',') from jsonb_array_elements_text('[null, 1]') x;
select json_agg(t) from generate_series(1, 2) t(g);
select id from jobs order by (1) desc limit 2;
select -id as id from jobs order by (id) limit 3;
select queue as q, count(*) from jobs group by (q);
select count(distinct x) from (select (select gen_random_uuid()::text || j.queue) x from jobs j) s;
select count(*) from (select random() a, random() b from jobs group by 1, 2) s where a = b;
with t as (select id from jobs order by random() limit 2) select count(*) from jobs where id in (select id from t);
select 'x' k, 'x' || 'y', count(*) from jobs group by rollup(1);
select 'ab' ~ 'a' || 'b', true = 'a' ~ 'a';
select g, row_number() over () from generate_series(1,20000) g limit 3;
select count(*) from (select lag(g) over w a, rank() over (order by -g), lag(-g) over w b from generate_series(1,20000) g window w as (order by g % 3)) t where a <> -b;
select count(case floor(random()*3)::int when 0 then 1 when 1 then 1 when 2 then 1 end), min(nullif(random()::int, 0)), sum(random()) = sum(random()) from generate_series(1,300);
select sum(id*1.0), sum(id*1.00) from jobs;
select a, b, grouping(a, b) from (select x a, x b from (values (1)) v(x)) t group by rollup(a, b) order by 3;
select 0.1::real = 0.1, 16777216::real = 16777217, 0.5::real = 0.5;
select (select max(id)-min(id) from jobs)::int, (select * from (select 2 x) t), (select id from jobs where id=1 union select 1), 1 as aaaaaaaaaabbbbbbbbbbccccccccccddddddddddeeeeeeeeeeffffffffffgggggggggg;
select case when id=1 then generate_series(1,2) else 0 end from jobs;
select string_agg(distinct id::text, ',' order by id) from jobs;
with t as (select 1), t as (select 2) select * from t;
select id from jobs, jsonb_each_text(payload) e where e.key='n' and e.value::int>1 order by 1;
with t as (select queue, count(*) n, sum(attempts) a from jobs group by 1) select queue from t where a>0 and n/a>1 order by 1;
select id from jobs where 10/priority>1 and priority<>0 order by 1;
select queue from jobs group by 1 having count(*)/sum(attempts)>1 and sum(attempts)>0 order by 1;
select q.name, q.paused, count(j.id) from queues q left join jobs j on j.queue=q.name where false group by q.name;
select (select count(*) from job_errors e where e.job_id=j.id), count(*) from jobs j group by (select count(*) from job_errors e where e.job_id=j.id) order by 1;
select a.id, b.id from jobs a, jobs b, job_errors e where a.id=e.job_id and b.id=e.job_id order by 1;
select id, (select min(b.id) from jobs b where b.priority=a.priority and b.id<>a.id), exists (select 1 from jobs b where a.strand=b.strand and b.id>a.id) from jobs a order by 1;
select id from only jobs where strand isnull order by 1;
select row(id, priority) > row(2, 4) from jobs order by id;
select jsonb_object_keys(payload) k, count(*) from jobs group by 1 order by 1;
select unnest(array[queue, type]), count(*) from jobs group by unnest(array[queue, type]) order by 1;
select 'ab'::char(3), 'ab'::char, ''::char = ''::"char", length('ab'::char(5));
select (jsonb_each(payload)).key, (jsonb_each(payload)).value from jobs order by 1, 2;
select indkey, indkey[0], indkey::text, 1 = any(indkey), array_upper(indkey, 1), indoption from pg_index where indrelid = 'jobs'::regclass;
select sum(n) over w from (values (1), (2)) v(n) window w as (order by n), w as (order by n desc);
select n, n from (values (7)) v(n) group by rollup (n);
SELECT ((SELECT 1) UNION (SELECT 1)), ((SELECT NULL) EXCEPT (SELECT 2)), ((SELECT n FROM generate_series(1, 3) n ORDER BY n DESC LIMIT 1) INTERSECT SELECT 3)
SELECT 1 = ANY ((SELECT 2) UNION (SELECT 1)), ARRAY((SELECT 1) UNION ALL (SELECT 1))
SELECT string_agg(DISTINCT s, '/' ORDER BY s) FROM (VALUES ('y'::varchar), ('x'), ('y')) v(s)
SELECT count(*) OVER (ORDER BY t RANGE BETWEEN '5 min'::interval PRECEDING AND '1 min'::interval FOLLOWING) FROM generate_series(timestamptz '2027-01-01', '2027-01-01 00:10', '2 min') t ORDER BY t
SELECT array_position(indkey, 1::smallint) FROM pg_index WHERE indrelid = 'jobs'::regclass AND indisprimary
SELECT typname FROM pg_type WHERE typname = '_int4' AND typinput = 'array_in(cstring,oid,integer)'::regprocedure
SELECT 'lower(text)'::regprocedure::text, c.tableoid::regclass::text FROM pg_class c WHERE relname = 'jobs'
select id from jobs order by grouping(id);
select distinct on (grouping(id)) id from jobs;
select rank() over (order by grouping(id)) from jobs;
