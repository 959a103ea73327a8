"""The people whom rules can reach, and their consent. These are the only commands that show addresses."""

from collections.abc import Iterator
from datetime import datetime
from itertools import islice
from typing import TYPE_CHECKING, Annotated

import typer

from tidings.cli import reach
from tidings.cli.common import (
    DryRun,
    Encoding,
    Json,
    Output,
    Tenant,
    actor,
    opened,
    past_moment,
    valid_name,
    whole_number,
)
from tidings.cli.output import (
    document,
    moment,
    note,
    note_readings,
    print_json,
    print_result,
    print_table,
    progress,
    say,
    warn,
)
from tidings.model.errors import NotFound
from tidings.model.wording import counted

if TYPE_CHECKING:
    from tidings.formats.people_file import PeopleFile
    from tidings.model.people import Person
    from tidings.people.saving import Change
    from tidings.runtime import Runtime

Role = Annotated[str | None, typer.Option(parser=valid_name, metavar="NAME", help="Only the holders of this role.")]

group = typer.Typer(
    name="people", no_args_is_help=True, help="Import, list and export the people whom rules can reach."
)

_Person = Annotated[
    str, typer.Argument(metavar="PERSON", help="An id or, for someone who has none, an email or a phone.")
]


@group.command("import")
def import_(
    file: Annotated[str, typer.Argument(metavar="FILE", help="CSV, .xlsx or .ods; - is standard input.")],
    dry_run: DryRun = False,
    tenant: Tenant = "default",
    encoding: Encoding = None,
    as_json: Json = False,
) -> None:
    """Add and update people, all or nothing."""
    from tidings.people.stored import import_file

    tell = _print_change if dry_run and not as_json else None
    readings: list[tuple[str, str]] = []
    with opened(create=not dry_run) as runtime, progress("Reading", shown=not tell) as bar:

        def on_read(read: "PeopleFile") -> None:
            readings.extend(read.readings)
            bar.restart("Importing", len(read.people))

        report = import_file(
            runtime,
            tenant,
            file,
            actor(),
            encoding=encoding,
            dry_run=dry_run,
            on_read=on_read,
            on_change=tell,
            on_progress=bar.add,
        )
    note_readings(readings, always=dry_run)
    for warning in report.warnings:
        warn(warning)
    counts = f"{report.added:,} added, {report.updated:,} updated, {report.unchanged:,} unchanged."
    said = f"People, if imported: {counts} Nothing was changed." if dry_run else f"People: {counts}"
    print_result(as_json, report.as_json(), said)


@group.command("list")
def list_(
    role: Role = None,
    search: Annotated[
        str | None, typer.Option(parser=valid_name, metavar="TEXT", help="Part of an id, name, email or phone.")
    ] = None,
    limit: Annotated[int | None, typer.Option(parser=whole_number, metavar="N", help="At most this many.")] = None,
    tenant: Tenant = "default",
    as_json: Json = False,
) -> None:
    """Show the people of a tenant and its children."""
    from tidings.formats.people_file import COLUMNS

    with opened(create=False) as runtime:
        found = islice(_stored(runtime, tenant, role, search), limit)
        listed = (dict(person, tenant=home, roles=list(map(str, person.roles))) for home, person in found)
        if as_json:
            for fields in listed:
                print_json({column: fields[column] for column in COLUMNS})
        else:
            rows = ([{**fields, "roles": ";".join(fields["roles"])}[name] for name in COLUMNS] for fields in listed)
            print_table([column.upper() for column in COLUMNS], rows, empty=f"Nobody was found in {tenant}.")


@group.command()
def export(output: Output = None, role: Role = None, tenant: Tenant = "default") -> None:
    """Write the people of a tenant and its children as CSV that `people import` reads."""
    from tidings.formats.people_file import write_people

    # Without a byte order mark, Excel garbles names.
    with (
        opened(create=False) as runtime,
        document(output, "utf-8-sig") as file,
        progress("Exporting", shown=bool(output)) as bar,
    ):

        def counting() -> Iterator[tuple[str, "Person"]]:
            for one in _stored(runtime, tenant, role, None):
                bar.add(1)
                yield one

        write_people(file, counting())


def _stored(runtime: "Runtime", tenant: str, role: str | None, words: str | None) -> Iterator[tuple[str, "Person"]]:
    from tidings.model.names import is_within
    from tidings.people import stored

    yield from stored.everyone(runtime, tenant, words=words, role=role)
    if others := sum(size for name, size in stored.sizes(runtime).items() if not is_within(name, tenant)):
        note(f"Other tenants hold {counted(others, 'more person', 'more people')}: name one with --tenant.")


def _print_change(change: "Change") -> None:
    who = f"{change.after.key} ({change.tenant})"
    if change.before is None:
        say(f"add     {who}")
    else:
        fields = (name for name, value in change.after if value != getattr(change.before, name))
        say(f"update  {who}: {', '.join(fields)}")


@group.command()
def forget(
    person: Annotated[
        str, typer.Argument(help="Their id, the id that the log shows, their phone or their email.", show_default=False)
    ],
    tenant: Tenant = "default",
    as_json: Json = False,
) -> None:
    """Erase a person for good, in a tenant and its children. Their opt-outs and the log's rows stay."""
    from tidings.people.forgetting.forget import forget as erase

    with opened(create=False) as runtime:
        report = erase(runtime, tenant, person, actor())
    for warning in report.warnings:
        warn(warning)
    if as_json:
        print_json(report.as_json())
    if not report.found:
        raise NotFound(report.summary)
    if not as_json:
        say(report.summary)


@group.command()
def consent(
    person: _Person,
    allow: Annotated[list[str] | None, typer.Option(metavar="CHANNEL", help="They agree to this channel.")] = None,
    refuse: Annotated[list[str] | None, typer.Option(metavar="CHANNEL", help="They refuse this channel.")] = None,
    topic: Annotated[
        str | None, typer.Option(parser=valid_name, metavar="NAME", help="Only this topic, not the whole channel.")
    ] = None,
    how: Annotated[str | None, typer.Option(metavar="TEXT", help="How they told you, such as 'signed form'.")] = None,
    at: Annotated[
        datetime | None,
        typer.Option(parser=past_moment, metavar="TIME", help="When they did: a time with its zone, or 3d for ago."),
    ] = None,
    history: Annotated[bool, typer.Option("--history", help="List every decision, oldest first.")] = False,
    tenant: Tenant = "default",
    as_json: Json = False,
) -> None:
    """Show or record which channels and topics a person agrees to."""
    from tidings.people.consent_records import read_consent, record_consent

    answers = _answers(allow or [], refuse or [])
    if answers and not how and True not in answers.values():
        # Only a yes needs evidence.
        how = "on the command line"
    if answers and not how:
        raise typer.BadParameter("say how the person told you, such as --how 'signed form'", param_hint="--how")
    if (how or at or topic) and not answers:
        raise typer.BadParameter("--how, --at and --topic go with --allow or --refuse")
    with opened() as runtime:
        if how:
            found = record_consent(runtime, tenant, person, answers, how=how, actor=actor(), at=at, topic=topic)
        else:
            found = read_consent(runtime, tenant, person)
    _warn_unless_known(found.known, tenant)
    if False in answers.values() and found.policy == "off" and not topic:
        warn("this tenant's rules say `consent: off`, so only a STOP or a complaint holds back a message.")
    of_topic = [one for one in found.topics if one.topic == topic]
    for one in of_topic or found.channels:
        if answers.get(one.channel) not in (None, one.granted):
            warn(f"a later decision about {one.channel} still counts.")
        elif topic and answers.get(one.channel) and not one.allowed:
            warn(f"nothing goes by {one.channel} until they allow that channel too, without --topic.")
    if as_json:
        print_json(found.as_json())
    elif history:
        decisions = [(one.decided_at, one.channel, _word(one.granted), one.how, one.topic) for one in found.history]
        print_table(("when", "channel", "said", "how", "topic"), decisions, empty="They have said nothing yet.")
    else:
        say(f"{found.person} in {found.tenant}, where the consent policy is {found.policy}")
        rows = [
            (one.channel, _word(one.allowed), _word(one.granted), one.decided_at, one.how) for one in found.channels
        ]
        print_table(("channel", "allowed", "said", "when", "how"), rows)
        if found.quiet_hours:
            say(f"Their own quiet hours are {found.quiet_hours}.")
        if found.topics:
            say()
            by_topic = [
                (one.topic, one.channel, _word(one.allowed), _word(one.granted), one.decided_at, one.how)
                for one in sorted(found.topics, key=lambda one: one.topic)
            ]
            print_table(("topic", "channel", "allowed", "said", "when", "how"), by_topic)


@group.command()
def link(
    person: _Person,
    telegram: Annotated[bool, typer.Option("--telegram", help="The link that ties a Telegram chat to them.")] = False,
    tenant: Tenant = "default",
    as_json: Json = False,
) -> None:
    """Print the link to a person's preference page. Give it to them alone."""
    from tidings.people.links import preferences_link, telegram_link

    with opened() as runtime:
        made = (telegram_link if telegram else preferences_link)(runtime, tenant, person, actor())
    _warn_unless_known(made.known, tenant)
    if as_json:
        print_json(made.as_json())
        return
    say(made.url)
    if made.expires_at:
        note(f"It works once, until {moment(made.expires_at)}. Whoever opens it gets this person's Telegram messages.")


def _answers(allow: list[str], refuse: list[str]) -> dict[str, bool]:
    yes, no = ([name.strip().lower() for names in given for name in names.split(",")] for given in (allow, refuse))
    if set(yes) & set(no):
        raise typer.BadParameter("a channel cannot be in both --allow and --refuse")
    return dict.fromkeys(yes, True) | dict.fromkeys(no, False)


def _word(answer: bool | None) -> str:
    return "-" if answer is None else "yes" if answer else "no"


def _warn_unless_known(known: bool, tenant: str) -> None:
    if not known:
        warn(
            f"nobody by this id is stored in {tenant} or has had a message there. Check the id and --tenant. "
            "A phone or an email counts all the same, on the channels that go to it."
        )


for _command in (reach.devices, reach.followers, reach.dead_addresses):
    group.command()(_command)
