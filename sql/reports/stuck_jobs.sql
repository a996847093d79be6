-- Jobs that a worker has had for 15 minutes, or that have been due for an hour with no taker.
SELECT id, queue, type, status, worker, attempts, losses,
       date_trunc('second', now() - CASE status WHEN 'ready' THEN run_at ELSE taken_at END) AS stuck_for
FROM jobs
WHERE status IN ('in_flight', 'ready')
  AND CASE status WHEN 'ready' THEN run_at < now() - interval '1 hour'
                  ELSE taken_at < now() - interval '15 minutes' END
ORDER BY status, run_at, id
LIMIT 100;
