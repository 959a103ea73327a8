import pytest

from tests.support.api import client


@pytest.fixture
def town(open_sqlite_town):
    return open_sqlite_town().with_defaults(region="IN")


@pytest.fixture
def api(town):
    return client(town.runtime, "admin")


def test_put_replaces_a_person_and_patch_changes_only_what_it_names(api):
    path = "/v1/people/2027/CS/041"
    added = api.put(path, json={"name": "Zoë", "phone": "098765 43299", "roles": ["CLERK:ward=7"]})
    assert (added.status_code, added.json()["id"], added.json()["phone"]) == (201, "2027/CS/041", "+919876543299")
    assert api.put(path, json=added.json()).json() == added.json()

    patched = api.patch(path, json={"email": "zoe@example.org", "phone": None}).json()
    assert patched == added.json() | {"email": "zoe@example.org", "phone": None}

    replaced = api.put(path, json={"name": "Zoë"})
    assert (replaced.status_code, replaced.json()["email"], replaced.json()["roles"]) == (200, None, [])
    assert api.patch("/v1/people/nobody", json={}).status_code == 404


@pytest.mark.parametrize(
    ("body", "where"), [({"email": "asha at example"}, "email"), ({"id": "gita"}, "id"), ({"phon": "1"}, "phon")]
)
def test_a_bad_person_names_the_field_and_changes_nothing(api, body, where):
    before = api.get("/v1/people").json()
    assert api.put("/v1/people/asha", json=body).json()["errors"][0]["where"] == where
    assert api.get("/v1/people").json() == before


def test_people_are_found_by_role_and_by_name(api):
    by_role = api.get("/v1/people?role=gro&limit=1").json()
    assert ([one["id"] for one in by_role["items"]], by_role["total"]) == (["gita"], 2)
    assert [one["id"] for one in api.get("/v1/people?search=ASH").json()["items"]] == ["asha"]


def test_a_person_who_is_forgotten_is_sent_nothing_more(town, api):
    town.emit()
    report = api.delete("/v1/people/asha").json()
    assert (report["removed"], report["cancelled"]) == (True, 1)
    assert town.deliver().sent == 0
    assert api.get("/v1/people/asha").status_code == api.delete("/v1/people/nobody").status_code == 404
