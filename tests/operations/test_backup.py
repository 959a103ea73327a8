"""The commands of docs/deploying.md, against a store that is open."""

import shutil
import subprocess

import pytest

from tests.support.town import Town, event


def restore_sqlite(request, url, folder):
    if not shutil.which("sqlite3"):
        pytest.skip("the sqlite3 program is not installed")
    subprocess.run(["sqlite3", url.removeprefix("sqlite:///"), ".backup backup.db"], cwd=folder, check=True)
    return f"sqlite:///{folder / 'backup.db'}"


def restore_postgresql(request, url, folder):
    server = request.getfixturevalue("postgres_server")
    fresh = server.create_database()
    request.addfinalizer(lambda: server.drop_database(fresh))
    for program, *arguments in (
        ("pg_dump", "--format=custom", "--file=tidings.dump", url),
        ("pg_restore", "--single-transaction", "--no-owner", f"--dbname={fresh}", "tidings.dump"),
    ):
        subprocess.run([server.programs / program, *arguments], cwd=folder, check=True)
    return fresh


def test_a_restored_backup_goes_on_from_where_it_was_taken(request, town, database_url, tmp_path):
    sent = event(participants={"citizen": {"phone": "+919876500001"}})
    town.app.emit(sent)
    town.deliver()
    town.emit(reference="PG-2")
    log = town.log()

    restore = restore_sqlite if database_url.startswith("sqlite") else restore_postgresql
    restored = Town(tmp_path, restore(request, database_url, tmp_path), clock=town.clock)

    with restored.app:
        assert restored.log() == log
        assert restored.app.emit(sent).duplicates == 1
        restored.app.emit(sent | {"id": "new"})
        restored.deliver()
        assert restored.texts() == ["Case PG-2: APPLY", "Case PG-1: APPLY"]
        assert restored.provider.sent[0].idempotency_key == log[1].idempotency_key
        assert restored.log()[-1].recipient == log[0].recipient
