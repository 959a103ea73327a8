"""Query parameters that several routes share."""

from dataclasses import dataclass
from typing import Annotated, Any, Generic, TypeVar

from fastapi import Path
from pydantic import AfterValidator, ConfigDict, Field, model_validator

from tidings.model.strict import StrictModel

ItemT = TypeVar("ItemT")

LONGEST_PAGE = 500
_LARGEST_NUMBER = 2**63 - 1
_FURTHEST_OFFSET = 2**31 - 1

RowId = Annotated[int, Field(ge=0, le=_LARGEST_NUMBER)]
RowIdInPath = Annotated[int, Path(ge=0, le=_LARGEST_NUMBER)]


class Parameters(StrictModel):
    """An unknown one is refused: a misspelt filter would otherwise match everything."""

    model_config = ConfigDict(defer_build=False)

    @model_validator(mode="before")
    @classmethod
    def _without_tenant_or_blanks(cls, given: Any) -> Any:
        """The tenant is read with the key. A form sends its empty fields, and they filter nothing."""
        return {name: value for name, value in given.items() if name != "tenant" and value not in ("", [""])}


class Paging(Parameters):
    limit: Annotated[int, AfterValidator(lambda limit: min(max(limit, 1), LONGEST_PAGE))] = Field(
        50, description=f"Brought within 1 to {LONGEST_PAGE}."
    )
    offset: Annotated[int, AfterValidator(lambda offset: min(max(offset, 0), _FURTHEST_OFFSET))] = 0


@dataclass(frozen=True)
class Page(Generic[ItemT]):
    """`total` counts all that match, on every page."""

    items: list[ItemT]
    total: int
    limit: int
    offset: int
