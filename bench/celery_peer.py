"""Celery on Redis: two workers, late acknowledgements, no results, and connections that are kept alive."""

import os
import time
from contextlib import ExitStack

import urllib3
from celery import Celery

from bench import servers, work

# A quarter of the others' work: the figure is a rate, and the whole would take a minute a run.
_MESSAGES = work.MESSAGES // 4
_WORKERS = 2
# gevent is the pool that Celery advises for requests. Threads were the quickest found for both speeds of sink.
_POOLS = {
    "gevent": ("--concurrency=100", "--prefetch-multiplier=16"),
    "threads": ("--concurrency=50", "--prefetch-multiplier=64"),
}
_QUIET = ("--without-gossip", "--without-mingle", "--without-heartbeat", "--loglevel=ERROR")
_pool = urllib3.PoolManager(maxsize=100, retries=False)


def _application(broker: str | None) -> Celery:
    options = {"task_acks_late": True, "task_ignore_result": True}
    made = Celery(broker=broker, broker_transport_options={"max_connections": 2000}, **options)
    made.task(name="send")(_send)
    return made


def _send(url: str, key: str, body: str) -> None:
    reply = _pool.request("POST", url, body=body, headers={"Idempotency-Key": key, "Content-Type": "application/json"})
    if reply.status != 200:
        raise RuntimeError(reply.status)


def _enqueue(client: Celery, url: str, messages: list[tuple[str, str]]) -> None:
    with client.producer_or_acquire() as producer:
        for message in messages:
            client.tasks["send"].apply_async((url, *message), producer=producer)


def enqueue_rate() -> float:
    """With no worker to share the machine."""
    messages = work.finished_messages(_MESSAGES)
    with servers.redis() as broker, _application(broker) as client:
        start = time.time()
        _enqueue(client, "", messages)
        return _MESSAGES / (time.time() - start)


def rate(latency_ms: int, pool: str) -> float:
    """It is timed to the last request, not to the last acknowledgement, which favours it a little."""
    messages = work.finished_messages(_MESSAGES)
    with servers.sink(latency_ms) as sink, servers.redis() as broker, ExitStack() as stack:
        client = stack.enter_context(_application(broker))
        environment = {"BENCH_BROKER": broker, "PYTHONWARNINGS": "ignore"}
        for number in range(_WORKERS):
            command = ("celery", f"--app={__name__}", "worker", f"--hostname=w{number}", f"--pool={pool}")
            stack.enter_context(servers.python(*command, *_POOLS[pool], *_QUIET, env=environment))
        servers.wait_until(lambda: len(client.control.ping(timeout=0.5)) == _WORKERS)
        start = time.time()
        _enqueue(client, sink.url, messages)
        sink.wait_for(_MESSAGES)
        sink.confirm(_MESSAGES)
        return _MESSAGES / (sink.tally()["last"] - start)


app = _application(os.environ.get("BENCH_BROKER"))
