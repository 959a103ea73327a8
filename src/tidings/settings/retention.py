"""The `retention` settings."""

from datetime import timedelta
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, model_validator

from tidings.model.strict import StrictModel
from tidings.model.time import parse_duration

_SHORTEST = timedelta(seconds=1)


def _span_or_never(given: Any) -> timedelta | None:
    if given == "never":
        return None
    try:
        span = parse_duration(given)
    except ValueError as error:
        raise ValueError(f"{error}; or write never") from None
    if span < _SHORTEST:
        raise ValueError("must be at least 1s; to keep everything, write never")
    return span


Lifetime = Annotated[timedelta | None, BeforeValidator(_span_or_never)]


class RetentionSettings(StrictModel):
    # When texts, addresses and events' data are erased.
    content: Lifetime = timedelta(days=90)
    # When the log's rows about deliveries are deleted.
    records: Lifetime = None

    @model_validator(mode="after")
    def _records_outlast_content(self) -> Self:
        if self.records and (self.content is None or self.records < self.content):
            raise ValueError("records cannot end before content; lengthen `records` or shorten `content`")
        return self
