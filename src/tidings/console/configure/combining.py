"""A proposal is made against the rules that its author saw. This carries it over to the rules as they are now."""

import hashlib
import json
from dataclasses import dataclass, replace
from typing import Any

from pydantic import ValidationError

from tidings.console.configure.fields import Note
from tidings.console.configure.rules_editor import Proposal, RulesEditor
from tidings.console.configure.vocabulary import name_of
from tidings.formats.documents import dump_yaml
from tidings.model.errors import InvalidInput
from tidings.model.strict import problems_of
from tidings.revisions.files import load_rules
from tidings.rules.rewriting import rewritten, with_comments_of
from tidings.rules.schema import RulesDocument
from tidings.rules.text_parts import Written
from tidings.rules.three_way import Clash, combined

CHOICE = "keep."


@dataclass(frozen=True)
class Question:
    """A clash, as the form asks about it."""

    # It depends on both values, so an answer lapses if either changes.
    field: str
    label: str
    mine: str
    theirs: str
    # mine, theirs, or empty.
    answer: str
    note: Note


def carried_over(
    proposal: Proposal, seen: RulesEditor, now: RulesEditor, *, as_written: bool
) -> tuple[Proposal, list[Question]]:
    """`as_written` says that the author saw only the tenant's own document, and no inherited values."""
    document, effective = proposal.loaded.document, proposal.loaded.effective
    if seen.stamp == now.stamp or document is None or effective is None:
        return proposal, []
    questions: list[Question] = []

    def keeps_mine(clash: Clash) -> bool:
        questions.append(_question(clash, now))
        return questions[-1].answer != "theirs"

    if as_written or not (seen.follows or now.follows):
        written = combined(seen.draft().written, document.as_written(), now.draft().written, keeps_mine)
    else:
        # What was inherited then must not be stated as this tenant's own now.
        wanted = combined(_in_full(seen.rules), _in_full(effective), _in_full(now.rules), keeps_mine)
        draft = now.draft()
        try:
            draft.put_all(RulesDocument.model_validate(wanted))
        except ValidationError as error:
            raise InvalidInput(problems_of(error)) from None
        written = draft.written
    loaded = load_rules([written], tenant=now.visit.tenant, parent=now.parent, storing=True)
    text = proposal.source_text
    if text and loaded.document:
        text = rewritten(text, document, loaded.document)
        if text and seen.own and now.own:
            was, theirs = (rewritten(one.as_yaml, one.own or document, loaded.document) for one in (seen, now))
            text = with_comments_of(theirs or now.as_yaml, was or seen.as_yaml, text, loaded.document)
    return replace(proposal, loaded=loaded, source_text=text), questions


def _in_full(rules: RulesDocument) -> Written:
    return rules.model_dump(mode="json", by_alias=True, exclude_defaults=True, exclude={"tenant", "extends"})


def _question(clash: Clash, editor: RulesEditor) -> Question:
    both = json.dumps([clash.path, clash.mine, clash.theirs], sort_keys=True)
    field = CHOICE + hashlib.sha256(both.encode()).hexdigest()[:16]
    answer, theirs = editor.visit.field(field), _shown(clash.theirs)
    answer = answer if answer in ("mine", "theirs") else ""
    outcome = {"mine": "Yours will replace it.", "theirs": "It will be kept.", "": "Choose above which to keep."}
    said = "removed this" if clash.theirs is None else f"saved {json.dumps(theirs[:200], ensure_ascii=False)} here"
    note = Note(f"Someone else {said}. {outcome[answer]}", "warn", clash.path)
    return Question(field, name_of(clash.path), _shown(clash.mine), theirs, answer, note)


def _shown(value: Any) -> str:
    if isinstance(value, dict):
        return dump_yaml(value).strip()
    if isinstance(value, list):
        return ", ".join(map(_shown, value))
    return {None: "", True: "on", False: "off"}[value] if value is None or isinstance(value, bool) else str(value)
