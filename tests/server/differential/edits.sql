-- Edits of the columns that users may write. Each block is rolled back, as the file runs twice.
-- No output holds a new job's id, or a time that the edit sets.

begin;
update jobs set priority = priority + 10 where payload->>'k' = 'x' or strand is not null returning id, priority;
update jobs set queue = type, type = queue where id % 5 = 0 returning id, queue, type;
update jobs set (priority, strand) = (default, null) where last_error like '%timeout%' returning *;
update jobs j set payload = payload || jsonb_build_object('seen', id) where j.status = 'ready' returning id, payload, payload->'seen' as seen;
update jobs set priority = 2.5, run_at = run_at + interval '1 day' where status = 'scheduled' returning id, priority, run_at;
update jobs set max_attempts = v.n from (values ('a', 7), ('b', 8)) v(queue, n) where v.queue = jobs.queue returning id, v.*, max_attempts;
update jobs set priority = 1 from job_errors e where e.job_id = jobs.id returning id;
update jobs set priority = (select count(*) from job_errors where job_id = jobs.id) where queue <> 'a' returning id, priority;
update jobs set priority = (select max(priority) + 1 from jobs) where id in (select id from jobs order by id desc limit 3) returning id, priority;
with ranked as (select id, row_number() over (partition by queue order by id) as place from jobs) update jobs set priority = place from ranked where ranked.id = jobs.id;
update jobs set timeout = $1 where type = any($2) returning id, timeout; -- parameters: ["90s", ["email", "sync"]]
update jobs set priority = 0 where strand not in (select strand from jobs);
update jobs set status = 'cancelled' where status = 'scheduled' returning id, status;
update jobs set status = 'ready', attempts = 0 where status = 'dead' returning id, status, attempts;
select id, queue, type, status, priority, strand, payload, max_attempts, timeout from jobs order by id;
select queue, status, count(*) from jobs group by 1, 2;
savepoint before_deletes;
delete from jobs where id not in (select min(id) from jobs group by queue, type) returning id, upper(type);
rollback to before_deletes;
delete from jobs j using job_errors e where e.job_id = j.id and e.error like '%timeout%' returning j.id;
delete from jobs j where exists (select 1 from jobs k where k.queue = j.queue and k.id = j.id - 1) returning id;
select id from failed_jobs;
update jobs set priority = 1 / (id - 1);
select 1;
rollback to savepoint before_deletes;
update jobs set type = null where id > 3;
rollback to before_deletes;
update jobs set priority = queue;
rollback to before_deletes;
update jobs set priority = max(priority);
rollback to before_deletes;
release before_deletes;
select count(*), sum(priority) from jobs;
rollback;

begin;
insert into jobs (queue, type, payload, priority) select 'again', type, payload, priority + 1 from failed_jobs returning queue, type, payload, priority, status;
insert into jobs (type, payload) select 'n' || g, jsonb_build_object('n', g) from generate_series(1, 3) g returning queue, type, payload, attempts;
insert into jobs (type, priority) select $1, unnest($2::int[]) returning type, priority; -- parameters: ["bulk", [3, 4]]
insert into jobs (queue, type) select queue, type from jobs;
insert into jobs (type) select type from jobs where false;
select queue, type, count(*) from jobs group by 1, 2;
savepoint filled;
truncate jobs;
select count(*) from jobs;
rollback to filled;
delete from jobs where queue = 'again' returning type;
delete from jobs;
rollback;

select * from jobs order by id;
