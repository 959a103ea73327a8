import pytest

from tests.support.town import Town


@pytest.fixture(autouse=True)
def _no_settings_from_outside(monkeypatch):
    monkeypatch.delenv("TIDINGS_CONFIG", raising=False)


def _opener(folder, url):
    opened = []

    def open_town(**options):
        opened.append(Town(folder, url, **options))
        return opened[-1]

    yield open_town
    for town in opened:
        town.app.close()


@pytest.fixture
def open_town(tmp_path, database_url):
    """Opens Tidings on each kind of store. A second call opens the same store, as another process would."""
    yield from _opener(tmp_path, database_url)


@pytest.fixture
def open_sqlite_town(tmp_path):
    """For behaviour that does not depend on the store."""
    yield from _opener(tmp_path, f"sqlite:///{tmp_path / 'tidings.db'}")


@pytest.fixture
def town(open_town):
    return open_town().with_defaults()
