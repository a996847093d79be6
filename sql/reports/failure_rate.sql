-- The share of each type's runs that failed in the last day, worst first.
SELECT type,
       sum(completed) AS completed,
       sum(failed) AS failed,
       sum(dead) AS dead,
       round(100 * sum(failed) / sum(completed + failed), 1) AS failed_percent
FROM job_history
WHERE minute > now() - interval '1 day'
GROUP BY type
HAVING sum(completed + failed) > 0
ORDER BY failed_percent DESC, type;
