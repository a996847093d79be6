-- The commonest errors of the last day. Numbers are masked, so that one cause is one row.
SELECT regexp_replace(left(e.error, 100), '[0-9]+', 'N', 'g') AS error,
       count(*) AS failures,
       count(DISTINCT e.job_id) AS jobs,
       string_agg(DISTINCT j.type, ', ' ORDER BY j.type) AS types,
       max(e.job_id) AS example_job,
       max(e.failed_at) AS last_seen
FROM job_errors e
JOIN jobs j ON j.id = e.job_id
WHERE e.failed_at > now() - interval '1 day'
GROUP BY 1
ORDER BY failures DESC, 1
LIMIT 20;
