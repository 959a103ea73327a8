"""The `kafka` settings."""

from tidings.model.strict import StrictModel


class KafkaSettings(StrictModel):
    pass
