from importlib.metadata import EntryPoint

import pytest

from tidings.model.errors import InvalidInput
from tidings.providers import catalog
from tidings.providers.catalog import provider_class, provider_types


def test_types_come_from_entry_points():
    assert {"file", "gateway", "inapp", "smtp", "webhook"} <= set(provider_types())
    with pytest.raises(InvalidInput, match="Did you mean 'smtp'"):
        provider_class("smpt")


@pytest.mark.parametrize(
    ("name", "source", "advice"),
    [
        ("lacks_extra", "raise ModuleNotFoundError(name='aiokafka')", "the `kafka` extra"),
        ("lacks_class", "", "reinstall its package"),
        ("wrong_class", "Acme = dict", "subclass of Provider"),
    ],
)
def test_a_plug_in_that_cannot_load_says_what_to_do(tmp_path, monkeypatch, name, source, advice):
    (tmp_path / f"{name}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(catalog, "_entry_points", lambda: {"acme": EntryPoint("acme", f"{name}:Acme", "any")})
    with pytest.raises(InvalidInput, match=advice):
        provider_class("acme")
