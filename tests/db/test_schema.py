import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import inspect, text

import tidings
from tidings import InvalidInput, Tidings, Unavailable
from tidings.db.columns import metadata
from tidings.db.schema import VERSION_TABLE

pytestmark = pytest.mark.empty_store


def test_the_migrations_build_the_declared_schema(open_town):
    source = Path(tidings.__file__).parent
    for path in source.rglob("tables.py"):
        import_module(".".join(path.relative_to(source.parent).with_suffix("").parts))
    with open_town().runtime.database.read() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
        assert compare_metadata(context, metadata) == []


def test_each_partial_index_has_its_declared_condition(open_sqlite_town):
    with open_sqlite_town().runtime.database.read() as connection:
        made = dict(connection.execute(text("SELECT name, sql FROM sqlite_master WHERE type = 'index'")).all())
    indexes = [index for table in metadata.tables.values() for index in table.indexes]
    assert {one.name: made[one.name].partition(" WHERE ")[2] for one in indexes} == {
        one.name: one.info.get("where", "") for one in indexes
    }


def test_every_table_is_prefixed(open_town):
    with open_town().runtime.database.read() as connection:
        names = inspect(connection).get_table_names()
    assert VERSION_TABLE in names
    assert [name for name in names if not name.startswith("tidings_")] == []


def test_processes_that_start_at_once_share_one_schema_and_one_secret(database_url, tmp_path):
    program = (
        "import sys, alembic.command; from tidings import Tidings; print(flush=True); sys.stdin.read();"
        "print(Tidings({'database': sys.argv[1]})._runtime.secret.hex())"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": tmp_path}
    processes = [subprocess.Popen([sys.executable, "-c", program, database_url], **pipes) for _ in range(4)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.close()
    secrets = {process.stdout.read() for process in processes}
    assert [process.wait() for process in processes] == [0] * 4
    assert len(secrets) == 1


def test_a_store_of_a_newer_version_is_refused(open_town):
    with open_town().runtime.database.write() as connection:
        connection.execute(text(f"UPDATE {VERSION_TABLE} SET version_num = '9999'"))
    with pytest.raises(InvalidInput, match="newer Tidings"):
        open_town()


@pytest.mark.parametrize("url", ["mysql://db/tidings", "tidings.db", "sqlite://", "postgresql://db:port/x"])
def test_an_unusable_database_url_is_refused(url, tmp_path):
    with pytest.raises(InvalidInput, match="must"):
        Tidings({"database": url}, folder=tmp_path)


def test_a_file_that_is_no_database_is_named_as_such_and_left_alone(tmp_path):
    (tmp_path / "notes.db").write_text("minutes of the meeting\n" * 50)
    with pytest.raises(Unavailable, match="not a database"):
        Tidings({"database": "sqlite:///notes.db"}, folder=tmp_path)
    assert (tmp_path / "notes.db").read_text() == "minutes of the meeting\n" * 50


def test_a_failed_connection_does_not_show_the_password(postgres_url, tmp_path):
    url = postgres_url.replace("@", ":hunter2@", 1).rpartition("/")[0] + "/absent"
    with pytest.raises(Unavailable, match="does not exist") as refusal:
        Tidings({"database": url}, folder=tmp_path)
    assert "hunter2" not in str(refusal.value)


def test_the_id_of_a_deleted_delivery_is_never_handed_out_again(open_town):
    town = open_town(retention={"content": "1d", "records": "1d"}).with_defaults()
    town.emit()
    town.deliver()
    [first] = town.log()
    town.deliver(after="2d")
    assert town.log() == []
    town.emit()
    assert town.log()[0].id > first.id
