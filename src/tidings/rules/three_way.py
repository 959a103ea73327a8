"""Combines two edits of one document, key by key. Only a key that they changed in different ways is a clash."""

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ValidationError

from tidings.model.strict import KeyPath
from tidings.rules.calendar import Calendar
from tidings.rules.renames import renames
from tidings.rules.schema import Audience, QuietHours, Rule, RulesDocument
from tidings.rules.text_parts import Written
from tidings.rules.text_schema import Text

# Under `extends`, a key that is not stated differs from one that is null.
_ABSENT: Any = object()
# Left out when they are empty, so two editors may both start one.
_HEADINGS: dict[KeyPath, Any] = {
    (name,): field.get_default(call_default_factory=True)
    for name, field in RulesDocument.model_fields.items()
    if field.default_factory
}


@dataclass(frozen=True)
class Clash:
    # With a rule's id for its place in the list. Empty for the whole document.
    path: KeyPath
    # None for what is removed.
    mine: Any
    theirs: Any


def combined(base: Written, mine: Written, theirs: Written, keeps_mine: Callable[[Clash], bool]) -> Written:
    """`mine` and `theirs` both started from `base`. `keeps_mine` settles each clash."""
    edits = _Edits(keeps_mine)
    # The same keys mean something else without a parent.
    same_kind = base.get("extends") == mine.get("extends") == theirs.get("extends")
    merged = edits.merged if same_kind or base in (mine, theirs) or mine == theirs else edits.settled
    result: Written = dict(merged((), base, mine, theirs))
    # One side may have removed a text as unused, which a rule of the other side uses.
    texts = mine.get("templates", {}) | theirs.get("templates", {})
    for rule in result.get("rules", []):
        for name in (rule.get("template"), (rule.get("digest") or {}).get("template")):
            if name in texts and name in base.get("templates", {}) and name not in result.get("templates", {}):
                result["templates"] = result.get("templates", {}) | {name: texts[name]}
    return result


@dataclass(frozen=True)
class _Edits:
    keeps_mine: Callable[[Clash], bool]

    def merged(self, path: KeyPath, base: Any, mine: Any, theirs: Any) -> Any:
        if mine in (base, theirs):
            return theirs
        if theirs == base:
            return mine
        sides = [_HEADINGS.get(path, side) if side is _ABSENT else side for side in (base, mine, theirs)]
        if base is _ABSENT and _is_a_group_of_fields(path):
            sides[0] = {}
        # Tried first without asking, since keys that do not go together are one clash, not several.
        if (model := _model_at(path, sides)) and not _fits(model, _Edits(lambda _: True).by_key(path, *sides)):
            return self.settled(path, base, mine, theirs)
        if all(isinstance(side, dict) for side in sides):
            return self.by_key(path, *sides)
        if all(isinstance(side, list) for side in sides) and path[0] not in ("vars", "templates"):
            return self._by_item(path, *sides)
        return self.settled(path, base, mine, theirs)

    def settled(self, path: KeyPath, base: Any, mine: Any, theirs: Any) -> Any:
        clash = Clash(path, *(None if side is _ABSENT else side for side in (mine, theirs)))
        return mine if self.keeps_mine(clash) else theirs

    def by_key(self, path: KeyPath, *sides: Written) -> Written:
        merged = {
            key: self.merged((*path, key), *(side.get(key, _ABSENT) for side in sides)) for key in sides[2] | sides[1]
        }
        return {key: value for key, value in merged.items() if value is not _ABSENT}

    def _by_item(self, path: KeyPath, *lists: list[Any]) -> list[Any]:
        sides = [_named(items, renames(lists[0], items) if path == ("rules",) else {}) for items in lists]
        _, mine, theirs = sides
        if path == ("rules",):
            # A finding or a clash is shown under the name that the form has.
            labels = {key: rule["id"] for key, rule in (theirs | mine).items()}
        else:
            labels = {key: str(key[0]) for key in theirs | mine}
        items = {key: self.merged((*path, labels[key]), *(side.get(key, _ABSENT) for side in sides)) for key in labels}
        was, my_order, their_order = ([key for key in one if all(key in each for each in sides)] for one in sides)
        leads = my_order != was
        if path == ("rules",) and leads and their_order not in (was, my_order):
            leads = self.keeps_mine(Clash(path, *([labels[key] for key in one] for one in (my_order, their_order))))
        order = _interleaved(list(mine), list(theirs)) if leads else _interleaved(list(theirs), list(mine))
        return [items[key] for key in order if items[key] is not _ABSENT]


def _named(items: list[Any], renamed: dict[str, str]) -> dict[tuple[Hashable, int], Any]:
    """A rule is known by the id that it had, a step by its action and where it starts, and a name by itself."""
    former, seen, named = {new: old for old, new in renamed.items()}, Counter[Hashable](), {}
    for item in items:
        if not isinstance(item, dict):
            name = item
        elif "id" in item:
            name = former.get(item["id"], item["id"])
        elif "action" in item:
            name = " from ".join(filter(None, (item["action"], item.get("from_state"))))
        else:
            name = repr(item)
        named[name, seen[name]] = item
        seen[name] += 1
    return named


def _interleaved(leading: list[Any], other: list[Any]) -> list[Any]:
    """`leading`, with each item that only `other` has before the one that follows it there."""
    order, place = list(leading), len(leading)
    for key in reversed(other):
        if key in order:
            place = order.index(key)
        else:
            order.insert(place, key)
    return order


def _is_a_group_of_fields(path: KeyPath) -> bool:
    """It is there only while one of its fields is filled in, so two editors who each fill in one both start it."""
    return path == ("calendar",) or (len(path) == 4 and path[0] == "templates")


def _model_at(path: KeyPath, sides: list[Any]) -> type[BaseModel] | None:
    """For the mappings whose keys depend on each other."""
    if all(isinstance(side, dict) for side in sides):
        match path:
            case ("rules", _) if all({"to", "channels", "template"} <= side.keys() for side in sides):
                return Rule
            case ("rules", _, "to"):
                return Audience
            case ("quiet_hours",):
                return QuietHours
            case ("calendar",):
                return Calendar
            case ("templates", _, _, _):
                return Text
    return None


def _fits(model: type[BaseModel], written: Written) -> bool:
    try:
        model.model_validate(written)
    except ValidationError:
        return False
    return True
