"""Every change is checked, shown with its impact, and saved only when that is confirmed.

A change is proposed against the rules that its author saw, and then combined with what others have saved since.
Nothing is kept between the steps. The review carries the form in hidden fields, and a refusal shows the form again.
"""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from fastapi import Response

from tidings.api.problems import refusal_of
from tidings.console.configure.cautions import cautions
from tidings.console.configure.combining import Question, carried_over
from tidings.console.configure.doubts import doubts
from tidings.console.configure.fields import InvalidForm, Notes
from tidings.console.configure.reach import reach_of
from tidings.console.configure.rules_editor import FormErrors, Proposal, RulesEditor
from tidings.console.configure.vocabulary import in_screen_words
from tidings.console.wording import sentence
from tidings.fanout.recent_events import replay
from tidings.model.errors import Conflict, InvalidInput, TidingsError
from tidings.revisions.revision import PartlySaved
from tidings.revisions.saving import is_same, save_edit
from tidings.rules.checker import Finding
from tidings.rules.diff import describe_changes
from tidings.rules.editing import Draft
from tidings.rules.rewriting import rewritten
from tidings.rules.schema import RulesDocument
from tidings.rules.text_parts import parts_of

_ORIGIN = "console"
_NOT_SAVED = "Nothing was saved."
_MOST_WARNINGS = 30
_OUT_OF_DATE = "This form does not match any revision of the rules. Review it again, against the rules as they are now."


@dataclass(frozen=True)
class Change:
    editor: RulesEditor
    title: str
    # It is given the rules as the author saw them.
    propose: Callable[[RulesEditor], Proposal]
    # The page to open after a save.
    onward: str
    # Shows the form as it was posted. A change that is one button has none.
    form: Callable[[RulesEditor, FormErrors | None], Response] | None = None
    # The change is to the tenant's own document, whatever the parent's has become.
    as_written: bool = False
    # The form started empty, so nothing in it is out of date, and its name must be free now.
    is_new: bool = False
    # The fields that the review posts again, if not those of the form: a file cannot be a hidden field.
    carried: dict[str, str] | None = None

    @classmethod
    def by(cls, editor: RulesEditor, title: str, edit: Callable[[Draft], None], onward: str) -> "Change":
        def propose(editor: RulesEditor) -> Proposal:
            draft = editor.draft()
            edit(draft)
            return Proposal.of(editor, draft)

        return cls(editor, title, propose, onward, as_written=True)

    @property
    def fields(self) -> list[tuple[str, object]]:
        """What a page without the form posts again."""
        posted = self.carried.items() if self.carried else self.editor.visit.form.multi_items()
        return [(name, value) for name, value in posted if name not in ("csrf", "based_on", "step", "warned")]

    def answer(self) -> Response:
        editor, step = self.editor, self.editor.visit.field("step")
        is_editing = self.form is not None and step not in ("review", "replay", "save")
        if editor.visit.field("based_on") != editor.based_on:
            return self._refused(FormErrors(409, _NOT_SAVED, [_OUT_OF_DATE]))
        try:
            seen = editor if self.is_new else editor.opened_as_written if self.as_written else editor.opened
            proposal, questions = carried_over(self.propose(seen), seen, editor, as_written=self.as_written)
        except TidingsError as error:
            # A form that is still being filled in is not told yet what it lacks.
            return self._refused(FormErrors(200, "", []) if is_editing else _form_errors(editor, error))
        document, effective = proposal.loaded.document, proposal.loaded.effective
        found = Notes.of(proposal.loaded.findings, effective).all
        found += doubts(editor, effective, found) if effective else []

        def refused(status: int, title: str = "", problems: Sequence[str] = ()) -> Response:
            notes = Notes([*(one.note for one in questions), *found])
            return self._refused(FormErrors(status, title, list(problems), notes, questions))

        if is_editing:
            return refused(200)
        if not all(one.answer for one in questions):
            return refused(
                409, "Someone else changed the same thing, so nothing is saved yet.", ["Choose below what to keep."]
            )
        # A parent's change can leave errors here. They must not block a save that fixes one of them.
        known = {note.text for note in (*editor.notes.all, *doubts(editor, editor.rules, editor.notes.all))}
        errors = [each for each in proposal.loaded.findings if each.severity == "error" and each.message not in known]
        if errors or document is None or effective is None:
            return refused(422, _NOT_SAVED, [_with_its_line(each) for each in errors])
        if is_same(editor.revision, document) or document.as_written() == editor.draft().written:
            said = "No rule, text or setting differs from what is in force, so there was nothing to save."
            return refused(200, _NOT_SAVED, [said])
        if editor.master and (problems := editor.master.refusals(editor.rules, document)):
            return refused(422, f"{_NOT_SAVED} {editor.master.name} cannot hold this change.", problems)
        fresh = list(dict.fromkeys(note.text for note in found if note.text not in known))
        # Together with a save that came after the review, the change may earn a warning that nobody has seen.
        warned = [_mark(note.text) for note in found if note.text in fresh and note.code]
        if step == "save" and set(warned) <= set(editor.visit.field("warned").split()):
            return self._save(document, proposal.source_text, questions)
        replayed = replay(editor.visit.runtime, editor.visit.tenant, document, thorough=step == "replay")
        reach = reach_of(editor, document)
        warnings = [*reach.warnings, *proposal.warnings, *cautions(editor, effective, replayed), *fresh]
        return editor.page(
            "review",
            change=self,
            changes=changes_between(editor.own, document, editor.in_force, effective),
            new_words=list(_new_words(editor.rules, effective)),
            cautions=[in_screen_words(said) for said in warnings[:_MOST_WARNINGS]],
            reach=reach.facts,
            replay=replayed,
            warned=" ".join(warned),
        )

    def _save(self, document: RulesDocument, text: str | None, questions: list[Question]) -> Response:
        editor, visit = self.editor, self.editor.visit
        if text is None and editor.revision and editor.revision.source_text:
            text = rewritten(editor.revision.source_text, editor.revision.rules, document)
        try:
            saved = save_edit(
                visit.runtime,
                visit.tenant,
                document,
                based_on=editor.number,
                origin=_ORIGIN,
                author=visit.actor,
                source_text=text or None,
            )
        except TidingsError as error:
            if isinstance(error, Conflict) and (fresh := RulesEditor(visit)).stamp != editor.stamp:
                return replace(self, editor=fresh).answer()
            return self._refused(replace(_form_errors(editor, error), questions=questions))
        if editor.master and saved.number == editor.number:
            said = f"Read back from {editor.master.name}, the rules are as before."
            return self._refused(FormErrors(422, _NOT_SAVED, [f"{said} It keeps only the words that a channel sends."]))
        where = f", written to {editor.master.name} and read back" if editor.master and saved.origin != _ORIGIN else ""
        where += ", together with what others saved meanwhile" if editor.savers else ""
        return visit.redirect(self.onward, f"Saved as revision {saved.number}{where}. It applies from the next event.")

    def _refused(self, errors: FormErrors) -> Response:
        return self.form(self.editor, errors) if self.form else self.editor.page("refused", errors, change=self)


def _mark(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def changes_between(
    old: RulesDocument | None, new: RulesDocument, old_effective: RulesDocument | None, new_effective: RulesDocument
) -> list[str]:
    """What people will notice; or, if nothing, how the document itself differs."""
    said = describe_changes(old_effective, new_effective)
    if old_effective and (old is None or old.extends is not None) != (new.extends is not None):
        said.insert(0, f"The rules {'now' if new.extends else 'no longer'} follow the parent tenant's changes.")
    return said or describe_changes(old, new) or ["Only the way in which the document is written changes."]


def _with_its_line(finding: Finding) -> str:
    line = finding.where.rpartition(":")[2]
    # Such a message expects a file's name before it.
    said = f"The document {finding.message}" if finding.message.startswith(("is ", "holds ")) else finding.message
    return f"Line {line}: {said}" if line.isdecimal() else said


def _form_errors(editor: RulesEditor, error: TidingsError) -> FormErrors:
    title = _NOT_SAVED
    if editor.master and isinstance(error, PartlySaved):
        title = f"{editor.master.name} took only part of this change. Save again to finish it."
    cause = sentence(str(error).removeprefix("Nothing was saved: "))
    problems = [str(each) for each in error.problems] if isinstance(error, InvalidInput) else [cause]
    notes = error.notes if isinstance(error, InvalidForm) else Notes()
    return FormErrors(refusal_of(error).status, title, problems, notes)


def _new_words(old: RulesDocument, new: RulesDocument) -> Iterator[tuple[str, str, str]]:
    """The list of changes names a new text without quoting it."""
    for name, template in new.templates.items():
        for locale, text in template.items():
            bodies = [str(value) for (_, part), value in parts_of(text).items() if part == "body"]
            if bodies and locale not in old.templates.get(name, {}):
                yield name, locale, bodies[0]
