"""Finds the job that a result's id stands for. `result_ids` explains the three kinds."""

from . import result_ids
from .connections import Pool
from .results import COLUMNS, FAILURES
from .rows import Row

_RESULT_ID = f"meta ->> '{result_ids.META_KEY}'"

_OWN_JOB = f"unique_key = %(key)s AND {_RESULT_ID} = %(id)s"

# The job that held the key at the time of the enqueue, or else the first to take it afterwards.
_KEY_HOLDER = """unique_key = %(key)s AND left(md5(queue), 4) = %(queue)s AND CASE unique_while
    WHEN 'exists' THEN true
    WHEN 'active' THEN finished_at IS NULL OR finished_at >= %(at)s
    ELSE (finished_at IS NULL AND status <> 'in_flight')
        OR coalesce(taken_at, finished_at) >= %(at)s
END"""

# Job ids are easy to guess, so they reach only the jobs that have no other id.
_FOREIGN_JOB = f"id = %(id)s AND {_RESULT_ID} IS NULL"


def find_job(pool: Pool, result_id: str) -> Row | None:
    if (job_id := result_ids.job_id_of(result_id)) is not None:
        return _first(pool, _FOREIGN_JOB, id=job_id)
    if (key := result_ids.unique_key_of(result_id)) is None:
        return None
    job = _first(pool, _OWN_JOB, key=key, id=result_id)
    if job is None and (claim := result_ids.claim_of(result_id)):
        return _first(pool, _KEY_HOLDER, key=key, queue=claim.queue_digest, at=claim.at)
    return job


def _first(pool: Pool, condition: str, **params: object) -> Row | None:
    query = f"SELECT {COLUMNS}, {FAILURES} FROM jobs WHERE {condition} ORDER BY id LIMIT 1"
    return next(iter(pool.execute(query, params)), None)
