"""Logging an error without its text, which can quote an address or a secret."""

import logging
import traceback
from pathlib import Path

from tidings.model.errors import Unavailable


def log_failure(log: logging.Logger, action: str, error: BaseException, **fields: object) -> None:
    if isinstance(error, Unavailable):
        log.warning(action, extra={"error": str(error), **fields})
        return
    frames = traceback.extract_tb(error.__traceback__)[-5:]
    trail = " > ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames)
    log.error(action, extra={"error": type(error).__name__, "trail": trail, **fields})
