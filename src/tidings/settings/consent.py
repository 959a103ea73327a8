"""The settings of an outside consent source."""

from typing import Literal

from tidings.model.strict import StrictModel


class ConsentSettings(StrictModel):
    on_outage: Literal["wait", "send"] = "wait"
