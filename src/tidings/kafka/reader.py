"""Reading the feeds that the `kafka` settings name.

An offset is committed only after our own commit, so a crash repeats a read and loses none.
"""

import asyncio
import logging
import time
from contextlib import suppress
from typing import Any

from tidings.events import feeds
from tidings.kafka import clients, records
from tidings.kafka.dead_letters import DeadLetters
from tidings.kafka.records import Record
from tidings.logs import log_failure
from tidings.model.errors import InvalidInput, TidingsError, Unavailable
from tidings.model.time import millis
from tidings.process.event_loop import ServiceGroup, Stoppable, wait_at_most
from tidings.runtime import Runtime
from tidings.settings.kafka import KafkaSettings, Publisher

_BATCH = 500
_POLL_MS = 250
_TIMEOUT_SECONDS = 15
_DRAIN_SECONDS = 5
_LONGEST_WAIT_SECONDS = 30
# A cluster that has gone away looks just like one with nothing to say, so it is asked this often.
_CHECK_SECONDS = 10
_NEW_TOPICS_MS = 30_000
_PAUSED = "reading is paused while kafka.max_waiting events wait to be planned"

log = logging.getLogger(__name__)


def intake_for(runtime: Runtime) -> Stoppable[None] | None:
    """Connects to nothing yet. Raises `InvalidInput` for a set-up that cannot work."""
    settings = runtime.settings.kafka
    if settings is None:
        return None
    _refuse_loops(runtime, settings)
    return ServiceGroup([Reader(runtime, settings, name) for name in settings.feeds])


def _refuse_loops(runtime: Runtime, settings: KafkaSettings) -> None:
    """By the topic's name alone, since one cluster can have many addresses."""
    for name, provider in runtime.providers.items():
        own = provider.settings
        if not isinstance(own, Publisher):
            continue
        for feed_name, feed in settings.feeds.items():
            if own.destination in feed.topics and feed.reads_back(provider.settings.tenants):
                raise InvalidInput(
                    f"the provider {name} writes to {own.destination}, which kafka.{feed_name} reads, so each message "
                    "would loop; remove one of them, or give each its own topic"
                )


class Reader:
    def __init__(self, runtime: Runtime, settings: KafkaSettings, name: str) -> None:
        self._runtime = runtime
        self._settings = settings
        self._name = name
        self._feed = settings.feeds[name]
        self._kafka = clients.library()
        self._options = clients.connection_options(settings, runtime.folder)
        self._stopped = asyncio.Event()
        self._failures = 0
        self._reported: str | None = "nothing yet"
        # For partitions that the group has not read yet: the offset before which records are not ours.
        self._starts: dict[Any, int] = {}

    def stop(self) -> None:
        self._stopped.set()

    async def run(self) -> None:
        """Outlives any outage of the cluster or the store."""
        while not self._stopped.is_set():
            reading = asyncio.create_task(self._connect_and_read())
            stopping = asyncio.create_task(self._stopped.wait())
            await asyncio.wait([reading, stopping], return_when=asyncio.FIRST_COMPLETED)
            stopping.cancel()
            # Once told to stop, a batch gets a little time to end. Whatever was not committed is read again.
            await asyncio.wait([reading], timeout=_DRAIN_SECONDS)
            reading.cancel()
            [error] = await asyncio.gather(reading, return_exceptions=True)
            if error and not self._stopped.is_set():
                await self._after_failure(error)

    async def _after_failure(self, error: BaseException) -> None:
        if isinstance(error, self._kafka.errors.KafkaError | OSError | asyncio.CancelledError):
            error = Unavailable(clients.fault_of(error))
        log_failure(log, "kafka_interrupted", error, feed=self._name)
        await self._report(str(error) if isinstance(error, TidingsError) else f"reading raised {type(error).__name__}")
        self._failures += 1
        await self._sleep(min(0.25 * 2 ** min(self._failures, 10), _LONGEST_WAIT_SECONDS))

    async def _connect_and_read(self) -> None:
        session = millis(self._settings.session_timeout)
        consumer = self._kafka.AIOKafkaConsumer(
            **self._options,
            group_id=self._feed.group,
            enable_auto_commit=False,
            # Also where an offset has fallen out of the topic: skipping to the end would lose the rest.
            auto_offset_reset="earliest",
            isolation_level="read_committed",
            session_timeout_ms=session,
            heartbeat_interval_ms=min(session // 3, 3000),
            metadata_max_age_ms=_NEW_TOPICS_MS,
        )
        try:
            await consumer.start()
            await self._find_starts(consumer)
            consumer.subscribe(self._feed.topics)
            log.info("kafka_reading", extra={"feed": self._name, "group": self._feed.group})
            await self._read(consumer)
        finally:
            await clients.discard(consumer)

    async def _find_starts(self, consumer: Any) -> None:
        """Kafka's own `latest` moves on with each restart until there is a commit, and skips what came between."""
        if self._feed.start == "earliest":
            return
        for topic, numbers in (await clients.partitions(self._options, self._feed.topics)).items():
            parts = [self._kafka.TopicPartition(topic, number) for number in numbers]
            ends = {part.partition: end for part, end in (await consumer.end_offsets(parts)).items()} if parts else {}
            first = await asyncio.to_thread(feeds.starting_point, self._runtime, self._feed.group, topic, ends)
            # A start beyond the end is of an earlier topic with this name.
            self._starts |= {
                part: start for part in parts if 0 < (start := first.get(part.partition, 0)) <= ends[part.partition]
            }

    async def _read(self, consumer: Any) -> None:
        checked_at, missing = 0.0, None
        dead_letters = DeadLetters(self._name, self._feed, self._options)
        while not self._stopped.is_set():
            if time.monotonic() - checked_at > _CHECK_SECONDS:
                checked_at, missing = time.monotonic(), await self._missing_topics(consumer)
            crowded = await asyncio.to_thread(feeds.is_crowded, self._runtime, self._settings.max_waiting)
            # A paused consumer still polls, so it keeps its place in the group.
            (consumer.pause if crowded else consumer.resume)(*consumer.assignment())
            fetched = await consumer.getmany(timeout_ms=_POLL_MS, max_records=min(_BATCH, self._settings.max_waiting))
            if fetched:
                await self._store(consumer, fetched, dead_letters)
                self._failures = 0
            await self._retry_dead_letters(consumer, dead_letters)
            await self._report(_PAUSED if crowded else missing or dead_letters.fault)

    async def _missing_topics(self, consumer: Any) -> str | None:
        if set(self._feed.topics) & await consumer.topics():
            return None
        return f"Kafka has no topic {' or '.join(self._feed.topics)}; check `topics`"

    async def _store(self, consumer: Any, fetched: dict[Any, list[Any]], dead_letters: DeadLetters) -> None:
        batch: list[Record] = []
        offsets = {}
        for part, messages in fetched.items():
            if part in self._starts and await consumer.committed(part) is not None:
                del self._starts[part]
            start = self._starts.get(part, 0)
            batch += [
                Record(one.topic, one.partition, one.offset, one.value) for one in messages if one.offset >= start
            ]
            offsets[part] = max(messages[-1].offset + 1, start)
            if start > messages[-1].offset:
                consumer.seek(part, start)
        letters = await asyncio.to_thread(records.store, self._runtime, self._feed, batch)
        await self._commit(consumer, await dead_letters.settle(letters, offsets))

    async def _retry_dead_letters(self, consumer: Any, dead_letters: DeadLetters) -> None:
        freed = await dead_letters.retry(consumer.assignment())
        ours = {part: offset for part, offset in freed.items() if part in consumer.assignment()}
        for part, offset in ours.items():
            consumer.seek(part, offset)
        await self._commit(consumer, ours)

    async def _commit(self, consumer: Any, offsets: dict[Any, int]) -> None:
        if offsets:
            # After a rebalance the partitions' new reader reads these again, and finds them stored.
            with suppress(self._kafka.errors.CommitFailedError, self._kafka.errors.IllegalStateError):
                await asyncio.wait_for(consumer.commit(offsets), _TIMEOUT_SECONDS)

    async def _report(self, fault: str | None) -> None:
        if fault != self._reported:
            with suppress(Unavailable):
                await asyncio.to_thread(feeds.report, self._runtime, self._name, fault)
                self._reported = fault

    async def _sleep(self, seconds: float) -> None:
        await wait_at_most(self._stopped, seconds)
