from tests.support.town import rule, rules


def test_one_acknowledgement_closes_a_shared_notice_for_all(town, console):
    town.app.apply(rules(rule("pool", ["inapp"], {"role": "GRO"}, shared=True)))
    town.emit()
    gita, hari, asha = (console.as_another("viewer", person=name) for name in ("gita", "hari", "asha"))
    stale = hari.get("inbox")
    assert "Unread · 1" in gita.post("inbox/read")
    assert asha.post("inbox/acknowledge", notice=town.log()[0].id).status == 404
    gita.submit(gita.get("inbox"), "Acknowledge")
    late = hari.submit(stale, "Acknowledge")
    assert ("closed already" in late, "Acknowledged by gita" in late) == (True, True)


def test_an_administrator_says_who_they_are_and_reads_only_that_inbox(town, console):
    town.app.apply(rules(rule(channels=["inapp"])))
    town.emit(reference="HERS")
    town.emit(reference="HIS", participants={"citizen": "hari"})
    page = console.submit(console.get("inbox"), "Open my inbox", person="asha")
    assert ("Case HERS" in page, "Case HIS" in page) == (True, False)
    assert "Unread · 0" in console.submit(page, "Mark read")
    assert "Ask an administrator" in console.as_another("viewer").get("inbox")
