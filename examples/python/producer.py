"""Enqueues emails in one statement: python producer.py [COUNT]. Needs asyncpg."""

import asyncio
import json
import os
import sys

import asyncpg

URL = os.environ.get("JOBWIRE_URL", "postgres://jobwire@127.0.0.1:7432/jobwire")


async def main(count: int) -> None:
    payloads = [json.dumps({"to": f"user{n}@example.com"}) for n in range(1, count + 1)]
    connection = await asyncpg.connect(URL)
    try:
        await connection.execute(
            "INSERT INTO jobs (queue, type, payload)"
            " SELECT 'emails', 'email', payload FROM unnest($1::jsonb[]) AS payload",
            payloads,
        )
    finally:
        await connection.close()
    print(f"enqueued {count} jobs")


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]) if len(sys.argv) > 1 else 10))
