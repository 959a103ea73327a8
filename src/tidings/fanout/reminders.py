"""Keeping reminders, and messages that end with a move, in line with their cases."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from sqlalchemy import Connection

from tidings.db import bulk
from tidings.events import case_rows
from tidings.events.case_rows import CaseId, Name
from tidings.events.cases import Cases
from tidings.events.event_rows import StoredEvent
from tidings.events.tables import events
from tidings.events.unplanned import cancel_pending
from tidings.fanout import reminder_rows
from tidings.fanout.reminder_rows import KeptRow
from tidings.model.plans import Reminder
from tidings.model.privacy import possible_ids
from tidings.model.reasons import Reason
from tidings.outbox import unsent
from tidings.outbox.tables import deliveries
from tidings.planning.cases.case_event import CaseEvent, Position
from tidings.planning.cases.facts import Facts
from tidings.planning.cases.misdirected import can_be_misdirected, dropped, is_misdirected
from tidings.planning.cases.review import Kept, Next, review
from tidings.planning.cases.waits import events_needed
from tidings.revisions.configuration import Configuration
from tidings.runtime import Runtime


def lock_cases(connection: Connection, of: Iterable[StoredEvent]) -> None:
    case_rows.lock(connection, {Name(one.tenant, one.reference) for one in of if one.reference is not None})


class Review:
    """What the cases of some events and reminders call for now. Nothing is written until `carry_out`."""

    def __init__(
        self,
        runtime: Runtime,
        connection: Connection,
        seqs: Collection[int],
        *,
        in_full: bool = False,
        proposed: Configuration | None = None,
    ) -> None:
        self._runtime, self._connection, self._now = runtime, connection, runtime.now()
        self._planner_of = (proposed or runtime.configuration(connection)).planner
        self.cases = cases = Cases(connection, runtime.secret, seqs, self._planner_of, in_full=in_full)
        self._events: dict[int, CaseEvent] = {}
        # What each wait sends next, and the rest of `Verdict`, for all the cases together.
        self.next: list[tuple[CaseId, Next]] = []
        self.ended: dict[int, Reason] = {}
        self.without_rule: set[int] = set()
        self._renamed: dict[int, Reminder] = {}
        # For a reminder that has fired and still waits, those for whom it is no longer meant. None is everyone.
        self._dropped: dict[int, set[str] | None] = {}
        self._kept = rows = reminder_rows.kept(connection, cases.concerned, cases.refiled_reminders)
        needed = {seq for one in cases.concerned for seq in events_needed(cases[one], self._planner_of(one.tenant))}
        self._read(needed | {row.start for theirs in rows.values() for row in theirs})
        misdirected = self._misdirected(rows)
        for case_id in sorted(cases.concerned):
            kept = [
                Kept(row.seq, row.state, self._events[row.start], row.reminder, row.seq in misdirected)
                for row in rows.get(case_id, ())
            ]
            verdict = review(self._facts(case_id), kept, self._now)
            self.next += ((case_id, one) for one in verdict.next)
            self.ended |= verdict.ended
            self.without_rule |= verdict.without_rule
            self._renamed |= verdict.renamed

    def facts(self, ids: Collection[CaseId]) -> dict[CaseId, Facts]:
        self._read({seq for one in ids for seq in self.cases[one].sources()})
        return {one: self._facts(one) for one in ids}

    def with_facts(self, stored: Iterable[StoredEvent]) -> list[StoredEvent]:
        """Those of the reminders that still stand, each with its case's present facts in place of an event's own."""
        kept = {row.seq for rows in self._kept.values() for row in rows} - self.ended.keys() - self.without_rule
        standing = [one for one in stored if one.seq in kept]
        facts = self.facts({self.cases.homes[one.seq] for one in standing})
        self._read({one.parent_seq or 0 for one in standing})
        halves = (facts[self.cases.homes[one.seq]].halves(self._events[one.parent_seq or 0]) for one in standing)
        return [
            replace(one, body=bulk.as_json(body), people=bulk.as_json(people))
            for one, (body, people) in zip(standing, halves, strict=True)
        ]

    def events_in_use(self) -> set[int]:
        """Those that a waiting reminder will read when it fires."""
        waiting = [(one, row) for one, rows in self._kept.items() for row in rows if row.state == "pending"]
        return {seq for one, row in waiting for seq in (row.start, *self.cases[one].sources())}

    def outdated(self, stored: Iterable[StoredEvent]) -> dict[int, Reason]:
        """Those of the events that their case has left behind, and all reminders that have ended."""
        reported = (one for one in stored if one.parent_seq is None and one.seq in self.cases.homes)
        return self.ended | {
            one.seq: Reason.CASE_MOVED
            for one in reported
            if self.cases[self.cases.homes[one.seq]].has_moved_since(Position(one.order_at, one.occurred_at, one.seq))
        }

    def carry_out(self, watched: Iterable[StoredEvent] = ()) -> list[int]:
        """Needs `lock_cases`. `watched` are events that have just got messages which end with a move.

        Returns the new reminders that have only an obstacle to report, and so need not wait.
        """
        connection, cases = self._connection, self.cases
        cases.save()
        columns = "tenant, reference, case_key, order_at, occurred_at, seq"
        overtaken = {
            row.seq: Reason.CASE_MOVED
            for row in case_rows.watched(connection, cases.newly_moved(), columns, reminders=False)
            if cases[CaseId._make(row[:3])].has_moved_since(Position._make(row[3:]))
        }
        withdraw(self._runtime, connection, overtaken | self.outdated(watched))
        for seq, keys in self._dropped.items():
            theirs = deliveries.c.event_seq == seq
            if keys:
                recipients = [shown for key in keys for shown in possible_ids(self._runtime.secret, key)]
                theirs &= bulk.among(deliveries.c.recipient, recipients)
            unsent.cancel_with_fallbacks(self._runtime, connection, theirs, Reason.CASE_MOVED)
        reminder_rows.rename(connection, self._renamed)
        changed = [
            (case_id, one)
            for case_id, one in self.next
            if one.kept and (one.kept.reminder, one.kept.start.seq) != (one.reminder, one.wait.start.seq)
        ]
        reminder_rows.change(connection, changed, self._now)
        new = [(case_id, one) for case_id, one in self.next if one.kept is None]
        seqs = reminder_rows.add(connection, new, self._now)
        return [seq for seq, (_, one) in zip(seqs, new, strict=True) if one.reminder.obstacle]

    def _facts(self, case_id: CaseId) -> Facts:
        return Facts(self.cases.references[case_id.name], case_id.key, self._events, self._planner_of(case_id.tenant))

    def _read(self, seqs: set[int]) -> None:
        self._events |= {one.seq: one for one in case_rows.case_events(self._connection, seqs - self._events.keys())}

    def _misdirected(self, kept: Mapping[CaseId, list[KeptRow]]) -> set[int]:
        """The reminders that wait, as for quiet hours, with messages that their case no longer calls for."""
        fired = {}
        for case_id, rows in kept.items():
            for row in rows:
                rule = self._planner_of(case_id.tenant).reminders.get(row.reminder.rule)
                if row.state == "planned" and rule and can_be_misdirected(rule):
                    fired[row.seq] = case_id, rule, row
        waiting = reminder_rows.still_unsent(self._connection, fired)
        facts, found = self.facts({fired[seq][0] for seq in waiting}), set()
        for seq, then in waiting.items():
            case_id, rule, row = fired[seq]
            if is_misdirected(facts[case_id], rule, self._events[row.start], row.reminder, then):
                if then.is_queued:
                    found.add(seq)
                else:
                    self._dropped[seq] = None
            elif keys := dropped(facts[case_id], rule, then):
                self._dropped[seq] = keys
        return found


def needed_for_reminders(runtime: Runtime, seqs: Collection[int]) -> set[int]:
    """Those of the events that hold a present fact of a case with a waiting reminder."""
    with runtime.database.read() as connection:
        names = {row.seq: Name(row.tenant, row.reference) for row in case_rows.headers(connection, seqs)}
        reminding = case_rows.with_any_watched(connection, set(names.values()), "found.parent_seq > 0")
        theirs = {seq for seq, name in names.items() if name in reminding}
        return theirs & Review(runtime, connection, theirs, in_full=True).events_in_use() if theirs else set()


def withdraw(runtime: Runtime, connection: Connection, outdated: Mapping[int, Reason]) -> None:
    """Ends waiting reminders, and the unsent messages and shared notices of outdated events and reminders."""
    for reason in sorted(set(outdated.values())):
        seqs = [seq for seq, its_reason in outdated.items() if its_reason is reason]
        chosen = bulk.among(events.c.seq, seqs)
        cancel_pending(connection, chosen & events.c.parent_seq.is_not(None), reason)
        connection.execute(events.update().where(chosen).values(watched=False))
        marked = bulk.among(deliveries.c.event_seq, seqs) & deliveries.c.withdraw_on_move
        still_open = deliveries.c.role.is_not(None) & deliveries.c.read_at.is_(None)
        connection.execute(deliveries.update().where(marked, still_open).values(read_at=runtime.now()))
        unsent.cancel(runtime, connection, marked, reason)
