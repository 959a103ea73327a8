"""PGQueuer on PostgreSQL: batches both ways, asyncpg, aiohttp and uvloop."""

import asyncio
import subprocess
import sys
import time
from contextlib import ExitStack
from datetime import timedelta
from typing import Any

import aiohttp
import asyncpg
import uvloop
from pgqueuer import AsyncpgDriver, Job, Queries, QueueManager

from bench import servers, work

_ENQUEUE_BATCH = 1000
_CLAIM_BATCH = 200


def rate(latency_ms: int, workers: int) -> float:
    with servers.sink(latency_ms) as sink, servers.postgresql() as database, ExitStack() as stack:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        waiting = [stack.enter_context(servers.python(__name__, database, sink.url, **pipes)) for _ in range(workers)]
        for worker in waiting:
            worker.stdout.readline()
        seconds = uvloop.run(_timed(database, sink, waiting))
        sink.confirm(work.MESSAGES)
        return work.MESSAGES / seconds


async def _timed(database: str, sink: servers.Sink, workers: list[Any]) -> float:
    connection = await asyncpg.connect(database)
    queries = Queries(AsyncpgDriver(connection))
    await queries.install()
    payloads = [f"{key} {body}".encode() for key, body in work.finished_messages(work.MESSAGES)]
    start = time.time()
    for first in range(0, len(payloads), _ENQUEUE_BATCH):
        batch = payloads[first : first + _ENQUEUE_BATCH]
        await queries.enqueue(["send"] * len(batch), batch, [0] * len(batch))
    enqueuing = time.time() - start
    # Off the clock, and before the workers prepare their statements, so that they get the plans of a table in use.
    await connection.execute("ANALYZE")
    start = time.time()
    for worker in workers:
        worker.stdin.close()
    sink.wait_for(work.MESSAGES)
    while await connection.fetchval("SELECT EXISTS (SELECT FROM pgqueuer)"):  # noqa: ASYNC110
        await asyncio.sleep(0.01)
    draining = time.time() - start
    await connection.close()
    return enqueuing + draining


async def _work(database: str, url: str) -> None:
    manager = QueueManager(Queries(AsyncpgDriver(await asyncpg.connect(database))))
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:

        @manager.entrypoint("send")
        async def send(job: Job) -> None:
            key, _, body = job.payload.partition(b" ")
            headers = {"Idempotency-Key": key.decode(), "Content-Type": "application/json"}
            async with session.post(url, data=body, headers=headers, raise_for_status=True) as reply:
                await reply.read()

        print("ready", flush=True)
        sys.stdin.read()
        await manager.run(
            batch_size=_CLAIM_BATCH, max_concurrent_tasks=work.CONCURRENCY, dequeue_timeout=timedelta(seconds=1)
        )


if __name__ == "__main__":
    uvloop.run(_work(*sys.argv[1:]))
