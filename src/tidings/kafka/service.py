from tidings.pipeline.looping import Stoppable
from tidings.pipeline.runtime import Runtime


def intake_for(runtime: Runtime) -> Stoppable[None] | None:
    return None
