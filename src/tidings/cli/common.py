"""The options that commands share, and opening the store."""

import inspect
import os
import re
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import datetime
from functools import wraps
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from tidings.cli.output import given_tenant, note
from tidings.process.garbage import note_started

if TYPE_CHECKING:
    from tidings.runtime import Runtime
    from tidings.settings.schema import Settings

T = TypeVar("T")

# The status of a command that SIGTERM ended before its work was done.
TERMINATED = 143


def parsed(parse: Callable[[str], T], text: str) -> T:
    """A value that does not parse is a mistake of usage, which exits 2."""
    try:
        return parse(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def tenant_name(text: str) -> str:
    from tidings.model.names import checked_tenant

    given_tenant.set(tenant := parsed(checked_tenant, text))
    return tenant


def valid_name(text: str) -> str:
    from tidings.model.names import checked_name

    return parsed(checked_name, text)


def whole_number(text: str) -> int:
    """From 1, and small enough for any database."""
    if not re.fullmatch("[1-9][0-9]{0,17}", text):
        raise typer.BadParameter("must be a whole number, 1 or more")
    return int(text)


def exact_moment(text: str) -> datetime:
    from tidings.model.time import parse_moment

    return parsed(parse_moment, text)


def past_moment(text: str) -> datetime:
    """A time with its zone, or a duration that is counted back from now."""
    from tidings.model.time import SystemClock, parse_duration, to_datetime

    if text[:4].isdigit() and text[4:5] == "-":
        return exact_moment(text)
    return to_datetime(SystemClock().now()) - parsed(parse_duration, text)


Tenant = Annotated[str, typer.Option("--tenant", parser=tenant_name, metavar="NAME", help="Such as pb.amritsar.")]
# For commands that read a rules file and no store: without it, the file's own `tenant` holds.
FileTenant = Annotated[
    str | None, typer.Option("--tenant", parser=tenant_name, metavar="NAME", help="The tenant that the files are for.")
]
Output = Annotated[str | None, typer.Option("--output", "-o", metavar="FILE", help="Write to this file.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what would be done, and change nothing.")]
Encoding = Annotated[
    str | None, typer.Option("--encoding", metavar="NAME", help="The file's encoding if not UTF-8, such as cp1252.")
]


def with_options(build: Callable[..., object]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Gives a command the parameters of `build` as options, and hands it the result as its first argument."""
    shared = inspect.signature(build).parameters

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def run(**given: Any) -> None:
            command(build(**{name: given.pop(name) for name in shared}), **given)

        _, *own = inspect.signature(command).parameters.values()
        parameters = [*own, *shared.values()]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


def actor() -> str:
    """Who the audit trail says made a change."""
    user = os.environ.get("SUDO_USER") or os.environ.get("USER") or os.environ.get("USERNAME")
    return f"cli:{user}" if user else "cli"


@contextmanager
def exiting_on_sigterm(status: int) -> Iterator[None]:
    """SIGTERM unwinds the block. By default it would skip the tidying up, or in a container be ignored."""
    before = signal.signal(signal.SIGTERM, lambda *_: sys.exit(status))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def folder_settings(log_level: str = "error") -> "Settings":
    """Those of the working folder. It sets up the log too."""
    from tidings import logs
    from tidings.settings.loading import load_settings

    logs.configure(log_level)
    return load_settings(None, Path())


@contextmanager
def opened(log_level: str = "error", *, create: bool = True, wait: bool = False) -> Iterator["Runtime"]:
    """The store and providers that the settings of the working folder name.

    Without `create`, a missing SQLite file is taken as an empty store and is not made: the folder is likely wrong.
    """
    from pydantic import SecretStr

    from tidings.app import open_runtime

    settings = folder_settings(log_level)
    with ExitStack() as stack:
        if not create and (missing := _missing_store(settings)):
            note(f"There is no store at {missing}. If you expected one, change folder or set TIDINGS_CONFIG.")
            stand_in = Path(stack.enter_context(TemporaryDirectory()), "empty.db")
            settings = settings.model_copy(update={"database": SecretStr(f"sqlite:///{stand_in}")})
        runtime = stack.enter_context(closing(open_runtime(settings, Path(), wait=wait)))
        note_started()
        yield runtime


def _missing_store(settings: "Settings") -> Path | None:
    """The SQLite file that the settings name, if it does not exist."""
    named = re.fullmatch(r"sqlite:///([^:?%][^?%]*)", settings.database.get_secret_value())
    # Any other fault, such as a folder that may not be read, is for the store to report.
    with suppress(OSError):
        if named and not Path(named[1]).exists():
            return Path(named[1]).absolute()
    return None
