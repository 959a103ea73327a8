"""Planning one stored event with everything that it needs from the store and from outside."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from sqlalchemy import Connection

from tidings.consent.preference_links import preferences_url
from tidings.db import bulk
from tidings.db.options import INSTALLATION
from tidings.events import sensitive, unplanned
from tidings.events.event_rows import StoredEvent
from tidings.events.unplanned import Progress
from tidings.fanout import announcement_parts, digest_rows, reminder_rows
from tidings.fanout.delivery_builder import DeliveryBuilder
from tidings.fanout.forecast import Forecast
from tidings.fanout.mention_index import EventMentions, Indexer
from tidings.fanout.preview import PlannedMessage, preview
from tidings.fanout.previewed_cases import PreviewedCases
from tidings.fanout.stored_reach import StoredReach
from tidings.files import of_events
from tidings.files.file_rows import Use
from tidings.files.of_events import FoundFiles
from tidings.model.deliveries import Priority
from tidings.model.errors import Unavailable
from tidings.model.events import ANNOUNCEMENT_SOURCE, DIGEST_SOURCE, OPERATOR_SOURCES, REMINDER_SOURCE, Event
from tidings.model.people import Person, PreferenceSource
from tidings.model.plans import Planned, Reminder, Story
from tidings.model.privacy import Masker, public_id
from tidings.model.reasons import Reason
from tidings.model.time import Millis, to_millis
from tidings.outbox import restored
from tidings.outbox.delivery_rows import NewDelivery
from tidings.people import mentions, people_rows
from tidings.people.directories.cache import CachedDirectory
from tidings.people.forgetting import erasure_records
from tidings.people.mentions import addresses_mentioned
from tidings.planning.plan import Planner
from tidings.planning.reach import to_each_device
from tidings.planning.request import EventFiles, Link, sample_link
from tidings.revisions.configuration import Configuration
from tidings.runtime import Runtime

_SENSITIVE_NOTE = "sensitive: its data and texts are not kept, so it cannot be sent again"


@dataclass(slots=True, eq=False)
class PlanningJob:
    stored: StoredEvent
    # Lazy: a large pool is planned as it is read, and an outage is raised from here.
    deliveries: Iterator[NewDelivery]
    story: Story
    revision: str | None
    noted: EventMentions
    secret: bytes = field(repr=False)
    # The newest erasure that had been made when the event was read.
    last_erasure: int
    # Its tenant's rules ask what happens to a case after an event.
    follows_case: bool
    started: bool = False
    failed: bool = False
    # It has messages that end with a move, or is a reminder.
    withdraws: bool = False
    # The store that a restore replaced may have planned it, so its messages are held.
    restored: bool = False

    @property
    def is_reminder(self) -> bool:
        return self.stored.source == REMINDER_SOURCE

    def done(self, now: Millis) -> Progress:
        return Progress(self.stored.seq, "planned", now, 0, 0, self.withdraws, self.story.reason, self.story_json())

    def story_json(self) -> str:
        notes = self.story.notes + [_SENSITIVE_NOTE] * self.story.sensitive
        return bulk.as_json({"revision": self.revision, "rules": self.story.rules, "notes": notes})


def record_progress(
    connection: Connection, progress: Sequence[Progress], jobs: Sequence[PlanningJob], next_part_at: Millis | None
) -> set[int]:
    """Returns the events whose deliveries may be stored in this commit."""
    live = unplanned.record_progress(connection, progress)
    if stale := _about_the_forgotten(connection, [job for job in jobs if job.stored.seq in live]):
        unplanned.reopen(connection, stale)
        live -= stale
    save_noted(connection, [job for job in jobs if job.stored.seq in live])
    ended = live.intersection(one.seq for one in progress if one.state != "pending")
    sensitive.erase_data(connection, ended.intersection(job.stored.seq for job in jobs if job.story.sensitive))
    parts = (job.stored for job in jobs if job.stored.source == ANNOUNCEMENT_SOURCE and job.stored.seq in ended)
    announcement_parts.release_next(connection, {(one.tenant, one.reference) for one in parts}, next_part_at)
    return live


def save_noted(connection: Connection, jobs: Sequence[PlanningJob]) -> None:
    reminder_rows.save_facts(connection, [job.stored for job in jobs if job.is_reminder and not job.failed])
    if found := [(job.stored.seq, job.noted.files, job.story.sensitive) for job in jobs if job.noted.files]:
        of_events.keep(connection, found)
    mentions.add(connection, {job.stored.seq: job.noted.unsaved_marks for job in jobs})
    mentions.add_printed(connection, {job.stored.seq: job.noted.printed for job in jobs})
    for job in jobs:
        job.noted.unsaved_marks, job.noted.printed, job.noted.recipients = set(), [], []


def _about_the_forgotten(connection: Connection, jobs: Sequence[PlanningJob]) -> set[int]:
    """The events that were read before someone in them was forgotten. What was made of them would undo that."""
    stale = set()
    for number, erasure in erasure_records.after(connection, min(job.last_erasure for job in jobs)) if jobs else ():
        marks = erasure.marks
        for job in jobs:
            missed = job.last_erasure < number and job.stored.tenant == erasure.tenant
            if missed and (
                job.stored.source in (DIGEST_SOURCE, REMINDER_SOURCE) or job.noted.concerns(job.secret, marks)
            ):
                stale.add(job.stored.seq)
    return stale


class PlanningBatch:
    """Events that are planned under one configuration, and share the directory's answers."""

    def __init__(self, runtime: Runtime, configuration: Configuration) -> None:
        self.runtime = runtime
        self.configuration = configuration
        self._directory = CachedDirectory(runtime.directory)
        self._indexer = Indexer(runtime, self._directory)
        self._anyone_chose: dict[str, bool] = {}
        self._preferences_down: set[str] = set()
        # By id: the files of a spreadsheet that is only previewed.
        self.unstored_files: Mapping[str, Use] = {}
        self._planned_before: dict[int, Millis] = {}
        self._forecast = Forecast(runtime)
        self._previewed = PreviewedCases(runtime.secret, runtime)

    def jobs(self, connection: Connection, pending: list[StoredEvent]) -> list[PlanningJob]:
        self.read_ahead(pending)
        mark = self.configuration.setting(INSTALLATION, restored.MARK)
        self._planned_before = restored.planned_before(connection, mark, pending)
        return list(map(self.job, pending))

    def job(self, stored: StoredEvent) -> PlanningJob:
        story, noted = Story(sensitive=stored.sensitive), EventMentions()
        revision = None if stored.source in OPERATOR_SOURCES else self.configuration.revision(stored.tenant)
        named = f"{revision.tenant}#{revision.number}" if revision else None
        last_erasure = self.configuration.setting(INSTALLATION, erasure_records.LAST) or 0
        deliveries, held = self._deliveries(stored, story, noted), stored.seq in self._planned_before
        follows_case = stored.reference is not None and self.configuration.planner(stored.tenant).follows_cases
        follows_case &= stored.source != ANNOUNCEMENT_SOURCE
        job = PlanningJob(stored, deliveries, story, named, noted, self.runtime.secret, last_erasure, follows_case)
        job.withdraws, job.restored = job.is_reminder, held
        return job

    def read_ahead(self, batch: list[StoredEvent]) -> None:
        """Lets one question to the directory cover everyone whom these events mention."""
        for stored in batch:
            self._directory.expect(stored.tenant, stored.mentioned_ids())

    def preview(self, event: Event, story: Story, planner: Planner | None = None) -> Iterator[PlannedMessage]:
        """What the event would send to today's people, under the rules in force or under `planner`'s."""
        planner = planner or self.configuration.planner(event.tenant)
        return preview(
            planner,
            self.enriched(event, planner),
            directory=self._directory,
            secret=self.runtime.secret,
            now=self.runtime.now(),
            story=story,
            cases=self._previewed,
            forecast=self._forecast,
            files=self._previewed_files,
            adjust=self._with_their_choices,
            reach=StoredReach(self.runtime),
        )

    def plan(
        self,
        planner: Planner,
        event: Event,
        now: Millis,
        story: Story,
        reminder: Reminder | None = None,
        link: Link = sample_link,
        default_expiry: bool = True,
        reach: StoredReach | None = None,
        files: EventFiles | None = None,
    ) -> Iterator[Planned]:
        """Plans an event that is already enriched, for today's people."""
        return planner.plan(
            event,
            directory=self._directory,
            secret=self.runtime.secret,
            now=now,
            story=story,
            reminder=reminder,
            link=link,
            default_expiry=default_expiry,
            files=files,
            reach=reach or StoredReach(self.runtime),
            adjust=self._with_their_choices,
        )

    def masker(self, event: Event, planner: Planner) -> Masker:
        known = addresses_mentioned(self.enriched(event, planner), self._directory)
        return Masker(known, planner.rules.region if planner.rules else None, [event.reference])

    def enriched(self, event: Event, planner: Planner) -> Event:
        enrich = self.runtime.enrichers.get(event.source)
        return enrich(event, planner.rules) if enrich else event

    def _previewed_files(self, event: Event) -> EventFiles:
        return FoundFiles.of(self.runtime, event, self.unstored_files).for_previews()

    def _deliveries(self, stored: StoredEvent, story: Story, noted: EventMentions) -> Iterator[NewDelivery]:
        event = stored.event()
        if event is None:
            story.reason = Reason.ERASED
            return
        planner = self.configuration.planner(None if stored.source in OPERATOR_SOURCES else stored.tenant)
        if stored.source == ANNOUNCEMENT_SOURCE:
            with self.runtime.database.read() as connection:
                planner = announcement_parts.planner_of(connection, self.configuration, event)
        story.sensitive |= stored.parent_seq is None and stored.source != DIGEST_SOURCE and planner.is_sensitive(event)
        if story.sensitive:
            story.worthless_at = planner.sensitive.worthless_at(event, self.runtime.now())
        stated, event = event, self.enriched(event, planner)
        if story.sensitive and event.expires_at:
            story.worthless_at = to_millis(event.expires_at)
        if stored.parent_seq is None and event.from_state != stated.from_state:
            story.from_state = event.from_state
        builder = DeliveryBuilder(self.runtime, stored, story)
        noted.files = FoundFiles.of(self.runtime, event) if event.attachments else None
        files = noted.files.with_links(self.runtime, stored.seq) if noted.files else None
        planned = self._planned(planner, stored, event, story, files)
        planned = self._indexer.noting(planned, noted, stated=stated, enriched=event, rules=planner.rules, story=story)
        yield from map(builder.build, planned)

    def _planned(
        self, planner: Planner, stored: StoredEvent, event: Event, story: Story, files: EventFiles | None
    ) -> Iterator[Planned]:
        link = partial(preferences_url, self.runtime, stored.tenant)
        # A reminder goes to those who follow when it fires.
        reach = StoredReach(self.runtime, live=True, seq=None if stored.parent_seq else stored.seq)
        if stored.source == DIGEST_SOURCE:
            with self.runtime.database.read() as connection:
                items = digest_rows.items(connection, stored.seq)
            if not items:
                story.reason = Reason.ERASED
                return
            story.notes.append(f"a digest of {len(items)}")
            derivation = json.loads(stored.derivation or "{}")
            recipient, channel, priority = (derivation[name] for name in ("recipient", "channel", "priority"))
            digest = planner.plan_digest(
                event,
                items,
                recipient=recipient,
                channel=channel,
                priority=Priority(priority),
                now=self.runtime.now(),
                link=link,
            )
            yield from to_each_device([digest], stored.tenant, reach)
            return
        reminder = reminder_rows.decode(stored.derivation) if stored.source == REMINDER_SOURCE else None
        now = self._planned_before.get(stored.seq, self.runtime.now())
        yield from self.plan(
            planner, event, now, story, reminder, link, not stored.no_default_expiry, reach, files=files
        )

    def _with_their_choices(self, tenant: str, page: list[Person]) -> list[Person]:
        """A language or Telegram chat that people chose themselves outranks what others say of them."""
        if source := self.runtime.preferences:
            page = [self._in_outside_language(source, tenant, person) for person in page]
        if not self._anyone_chose.get(tenant, True):
            return page
        with self.runtime.database.read() as connection:
            self._anyone_chose[tenant] = people_rows.anyone_chose(connection, tenant)
            if not self._anyone_chose[tenant]:
                return page
            ids = [public_id(self.runtime.secret, person) for person in page]
            chosen = people_rows.chosen(connection, tenant, ids)
        return [
            person.model_copy(update=chosen[shown]) if shown in chosen else person
            for shown, person in zip(ids, page, strict=True)
        ]

    def _in_outside_language(self, source: PreferenceSource, tenant: str, person: Person) -> Person:
        if tenant in self._preferences_down:
            return person
        try:
            locale = source.locale(tenant, person.id) if person.id else None
        except Unavailable:
            if self.runtime.settings.consent.on_outage == "wait":
                raise
            self._preferences_down.add(tenant)
            return person
        return person.model_copy(update={"locale": locale}) if locale else person
