"""The `directory` settings."""

from tidings.model.strict import StrictModel


class DirectorySettings(StrictModel):
    pass
