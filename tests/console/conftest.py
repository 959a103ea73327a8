import pytest
from argon2 import PasswordHasher, profiles

from tests.support.browser import browse, chromium
from tidings.pipeline import passwords

__all__ = ["browse", "chromium"]


@pytest.fixture(autouse=True)
def _quick_hashes(monkeypatch):
    monkeypatch.setattr(passwords, "_hasher", PasswordHasher.from_parameters(profiles.CHEAPEST))
