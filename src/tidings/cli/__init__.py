"""The `tidings` command. Its modules import their work inside each command, so that it starts quickly."""

import errno
import io
import sys
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption

from tidings import extensions
from tidings.cli import (
    access,
    alerts,
    announcements,
    backups,
    database,
    events,
    files,
    getting_started,
    history,
    operations,
    outbox,
    people,
    preview,
    providers,
    reach,
    rule_tests,
    rules,
    schemas,
    texts,
    usage,
    vendors,
)
from tidings.cli.output import given_tenant, note
from tidings.model.errors import TidingsError
from tidings.process.garbage import fewer_collections, note_starting

_HELP = ["--help", "-h"]
# The commands and groups, under their headings in `--help`.
_PANELS: dict[str, list[Callable[..., object]]] = {
    "Getting started": [getting_started.demo, getting_started.init, schemas.schema],
    "Rules and people": [
        rules.check,
        rule_tests.test,
        rules.apply,
        rules.pull,
        rules.impact,
        texts.group,
        people.group,
    ],
    "Events and messages": [
        *(preview.preview, events.emit, files.upload, outbox.deliver, outbox.retry, outbox.cancel),
        *(history.log, history.why, history.upcoming, history.export, reach.follow, reach.unfollow),
        *(announcements.announce, announcements.group, usage.usage),
    ],
    "Running a service": [
        *(operations.serve, operations.worker, operations.status, operations.doctor, backups.backup, backups.restore),
        *(providers.certify, providers.group, alerts.test_alert, access.keys_group, access.users_group),
        database.group,
    ],
    "Other systems": [vendors.callback_url, vendors.twilio, vendors.novu, vendors.telegram],
}


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"tidings {version('tidings')}")
        raise typer.Exit


def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


def _app_for(wanted: str | None) -> typer.Typer:
    """With only the wanted command, if there is one of that name: Typer takes 40 ms to prepare them all."""
    made = typer.Typer(
        name="tidings",
        help="Tell the right people, in their language, when a case moves.",
        callback=_options,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": _HELP},
    )
    listed = [(panel, entry) for panel, entries in _PANELS.items() for entry in entries]
    for panel, entry in [one for one in listed if _name_of(one[1]) == wanted] or listed:
        if isinstance(entry, typer.Typer):
            made.add_typer(entry, rich_help_panel=panel)
        else:
            made.command(rich_help_panel=panel)(entry)
    return made


def _name_of(entry: Callable[..., object]) -> str:
    return str(entry.info.name) if isinstance(entry, typer.Typer) else entry.__name__.replace("_", "-")


app = _app_for(None)


def _add_extension_commands(group: TyperGroup, arguments: Sequence[str]) -> None:
    """Only the one that is being run is imported. The others are there to be listed and suggested."""
    wanted = next((word for word in arguments if not word.startswith("-")), None)
    for name, help, panel, target in (command for each in extensions.declared() for command in each.commands):
        if name == wanted:
            group.commands[name] = typer.main.get_group(extensions.load(target)).commands[name]
            group.commands[name].help = help
        else:
            group.commands[name] = TyperCommand(name, help=help, rich_help_panel=panel)


def _unlabel_switches(command: Any) -> None:
    """Typer's help prints `<bool>` beside a switch, as if it took a value."""
    for parameter in command.get_params(typer.Context(command, help_option_names=_HELP)):
        if isinstance(parameter, TyperOption) and parameter.is_flag:
            parameter.metavar = ""
    for subcommand in command.commands.values() if isinstance(command, TyperGroup) else ():
        _unlabel_switches(subcommand)


def main(arguments: Sequence[str] | None = None) -> None:
    if arguments is None:
        note_starting()
    for stream in (sys.stdout, sys.stderr):
        # Under cron, or redirected on Windows, the default encoding cannot hold most people's names.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    given_tenant.set("default")
    words = sys.argv[1:] if arguments is None else arguments
    command = typer.main.get_group(_app_for(next(iter(words), None)))
    _add_extension_commands(command, words)
    _unlabel_switches(command)
    try:
        with fewer_collections():
            command(arguments, prog_name="tidings")
    except TidingsError as error:
        note(f"Error: {error}")
        sys.exit(1)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        note(f"Error: the output could not be written: {error.strerror}.")
        sys.exit(1)
