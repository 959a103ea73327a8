"""A spreadsheet as events, one a row."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from tidings.formats.contacts import normalize_phone, phone_digits
from tidings.formats.people_file import COLUMNS, person_in_row
from tidings.formats.table import Row, Table, refuse_repeats
from tidings.formats.tenants import tenant_within
from tidings.model.errors import InvalidInput
from tidings.model.names import checked_name
from tidings.model.people import CONTACT_FIELDS
from tidings.model.privacy import keyed_hash

SHEET_COLUMNS = (*COLUMNS, "reference")
SHEET_KEY = ("id", *CONTACT_FIELDS)
MAX_BATCH_LENGTH = 200


@dataclass(frozen=True, slots=True)
class SheetOptions:
    """What all the rows of a sheet have in common.

    An event's id holds a hash of its person, who may be known only by an address. For events that will be stored,
    pass the installation's `secret`: without one, a phone number could be found from its hash by trying them all.
    """

    action: str
    participant: str
    batch: str
    workflow: str | None = None
    to_state: str | None = None
    secret: bytes = field(default=b"", repr=False, kw_only=True)

    def __post_init__(self) -> None:
        for option in ("action", "participant", "batch"):
            try:
                checked_name(getattr(self, option) or "")
            except ValueError as error:
                raise InvalidInput(
                    f"{error}; a sheet needs --action, --participant and --batch", f"--{option}"
                ) from None
        if len(self.batch) > MAX_BATCH_LENGTH:
            raise InvalidInput(f"must be at most {MAX_BATCH_LENGTH} characters", "--batch")


def sheet_values(table: Table, options: SheetOptions, tenant: str | None) -> Iterator[tuple[str, Any]]:
    """Each row as an event's fields, or as an InvalidInput, with its file and row."""
    refuse_repeats(table.columns, table.header_where)
    first_rows: dict[tuple[str, str], int] = {}
    for row in table:
        if isinstance(row, InvalidInput):
            yield table.name, row
            continue
        try:
            fields = _event_fields(row, options, tenant)
            first = first_rows.setdefault((fields["tenant"], fields["id"]), row.number)
            if first != row.number:
                raise InvalidInput(f"this is the same person as in row {first}; remove one, or put it in another batch")
        except InvalidInput as error:
            yield table.where(row.number), error
        else:
            yield table.where(row.number), fields


def _event_fields(row: Row, options: SheetOptions, tenant: str | None) -> dict[str, Any]:
    person = person_in_row(row.cells, _phone)
    batch = options.batch.strip()
    return {
        "id": f"{batch}:{keyed_hash(options.secret, person.key)}",
        "tenant": tenant_within(row.cells.get("tenant"), tenant),
        "action": options.action,
        "workflow": options.workflow,
        "to_state": options.to_state,
        "reference": row.cells.get("reference", batch),
        "participants": {options.participant: person},
        "data": {name: text for name, text in row.cells.items() if name not in SHEET_COLUMNS},
    }


def _phone(text: str) -> str:
    """A number without a country code is finished in planning, where the rules give the region."""
    digits = phone_digits(text)
    return normalize_phone(digits, None) if digits.startswith("+") else digits
