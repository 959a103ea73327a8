"""The `digit` settings."""

from tidings.model.strict import StrictModel


class DigitSettings(StrictModel):
    pass
