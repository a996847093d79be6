"""The ids of results, and how one leads to its job.

Django wants an id from `enqueue()`, of under 64 characters. The job gets its own id only after
the commit, or after the relay has run. So a result's id is made here and saved in the job's
`meta`. That has no index, so the id also tells the job's `unique_key`, which has one:

    The task has    The result's id              The job's unique_key
    no key          32 random digits             django:<id>
    a key           <time><queue><random>.<key>  <key>

An enqueue whose key is held makes no job. Its id then stands for the key's holder, which is
found by the time and the queue. A job that came from SQL or a cron goes by its own id.
"""

import re
import secrets
import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from hashlib import md5, sha256

META_KEY = "django_result_id"

# What fits in an id, and needs no escaping in a URL.
_SHORT_KEY = r"[A-Za-z0-9_.:@-]{1,38}"
_PLAIN_ID = re.compile(r"[0-9a-f]{32}")
_KEYED_ID = re.compile(rf"([0-9a-f]{{11}})([0-9a-f]{{4}})[0-9a-f]{{9}}\.({_SHORT_KEY})")
_JOB_ID = re.compile(r"[0-9]{1,16}")


@dataclass(frozen=True)
class KeyClaim:
    """When an enqueue asked for its unique key, and in which queue."""

    at: datetime
    queue_digest: str


def new_id(queue: str, unique_key: str | None) -> str:
    if unique_key is None:
        return secrets.token_hex(16)
    if not re.fullmatch(_SHORT_KEY, unique_key):
        unique_key = f"hash:{sha256(unique_key.encode()).hexdigest()[:32]}"
    milliseconds = time.time_ns() // 1_000_000
    # MD5, because the lookup computes it again in SQL.
    queue_digest = md5(queue.encode(), usedforsecurity=False).hexdigest()[:4]
    return f"{milliseconds:011x}{queue_digest}{secrets.randbits(36):09x}.{unique_key}"


def unique_key_of(result_id: str) -> str | None:
    """None if `new_id` cannot have made this id."""
    if _PLAIN_ID.fullmatch(result_id):
        return f"django:{result_id}"
    keyed = _KEYED_ID.fullmatch(result_id)
    return keyed[3] if keyed else None


def claim_of(result_id: str) -> KeyClaim | None:
    """None unless the task had a unique key of its own."""
    if keyed := _KEYED_ID.fullmatch(result_id):
        at = datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=int(keyed[1], 16))
        return KeyClaim(at, queue_digest=keyed[2])
    return None


def job_id_of(result_id: str) -> int | None:
    return int(result_id) if _JOB_ID.fullmatch(result_id) else None
