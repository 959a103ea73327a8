"""The `retention` settings."""

from tidings.model.strict import StrictModel


class RetentionSettings(StrictModel):
    pass
