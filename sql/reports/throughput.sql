-- Jobs in and out of each queue, for each minute of the last hour.
SELECT minute, queue,
       sum(enqueued) AS enqueued,
       sum(completed) AS completed,
       sum(failed) AS failed,
       sum(enqueued - completed - dead - cancelled) AS backlog_change
FROM job_history
WHERE minute > now() - interval '1 hour'
GROUP BY minute, queue
ORDER BY minute DESC, queue;
