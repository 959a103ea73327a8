"""The people whom rules can reach."""

import typer

group = typer.Typer(no_args_is_help=True, help="Import, list and export the people whom rules can reach.")


def register(app: typer.Typer) -> None:
    app.add_typer(group, name="people")
