import pytest

from tests.console.configure.support import furnished


@pytest.fixture
def town(open_sqlite_town, tmp_path):
    return furnished(open_sqlite_town(), tmp_path)
