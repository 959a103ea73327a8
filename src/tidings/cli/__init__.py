"""The `tidings` command. Its modules import their work inside each command, so that it starts quickly."""

import sys

import typer

from tidings.cli import (
    access,
    campus,
    digit,
    events,
    impact,
    operations,
    outbox,
    people,
    providers,
    rules,
    serving,
    starting,
    users,
)
from tidings.model.errors import TidingsError

app = typer.Typer(
    name="tidings",
    help="Tell the right people, in their language, when a case moves.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for commands in (starting, rules, impact, events, people, outbox, serving, operations, providers, access, users):
    commands.register(app)
for commands in (digit, campus):
    commands.register(app)


def main() -> None:
    try:
        app()
    except TidingsError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(1)
