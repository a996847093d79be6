-- How much waits in each queue, and for how long its oldest ready job has been due.
SELECT queue, ready, in_flight, scheduled, retrying,
       date_trunc('second', now() - oldest_ready_at) AS oldest_wait, pending
FROM queue_stats
ORDER BY ready DESC, queue;
