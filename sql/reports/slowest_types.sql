-- How long each type's last run took, over the completed jobs that are still kept.
SELECT type,
       count(*) AS jobs,
       percentile_disc(0.5) WITHIN GROUP (ORDER BY finished_at - taken_at) AS median,
       percentile_disc(0.95) WITHIN GROUP (ORDER BY finished_at - taken_at) AS p95,
       max(finished_at - taken_at) AS longest
FROM jobs
WHERE status = 'completed'
GROUP BY type
ORDER BY p95 DESC, type
LIMIT 20;
