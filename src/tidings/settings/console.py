"""The `console` settings."""

from tidings.model.strict import StrictModel


class ConsoleSettings(StrictModel):
    pass
