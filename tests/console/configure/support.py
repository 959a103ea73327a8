"""A small town's rules, and the two presses that every change takes."""

from tests.support.town import PEOPLE

SOURCE = """\
# The rules of Mji.
default_locale: sw-KE   # Most people read Swahili.
vars:
  city: {sw: Mji, en: Town}
  limit: 3
  offices: [north, south]
workflows:
  complaints:
    data: [kind]
    transitions:
      - {action: APPLY, to_state: OPEN}
      - {action: ASSIGN, from_state: OPEN, to_state: IN_FIELD, roles: [GRO]}
      - {action: RESOLVE, from_state: IN_FIELD, to_state: DONE}
rules:
  # The mayor asked for this one.
  - id: received
    when: {action: APPLY}
    to: {participant: citizen}
    channels: [sms]  # Cheapest.
    template: news
  - id: resolved
    when: {action: RESOLVE}
    to: {participant: citizen}
    channels: [sms]
    template: news
    expires_after: 48h

# The words.
templates:
  news:
    sw_KE:
      subject: Habari
      body: "Kesi {{ event.reference }}: {{ event.action }}"
    en: {subject: News, body: "Case {{ event.reference }}: {{ event.action }}"}
"""
BODY = "text.sw-KE.body"
NEW_RULE = {"action": "ASSIGN", "participant": "citizen", "channels": ["sms"], BODY: "Tunakuja, {{ recipient.name }}"}


def furnished(town, folder, tenant="default"):
    (folder / "rules.yaml").write_text(SOURCE)
    town.app.apply(folder / "rules.yaml", tenant=tenant)
    town.app.import_people(PEOPLE, tenant=tenant)
    return town


def review(console, page, **fields):
    return console.submit(page, "Review changes", **fields)


def save(console, page, button="Review changes", **fields):
    reviewed = console.submit(page, button, **fields)
    # A page's forms keep one value of a hidden field, where a browser posts them all.
    channels = [given["value"] for _, given in reviewed.tags if given.get("name") == "channels"]
    saved = console.submit(reviewed, "Save", channels=channels)
    assert "Saved as revision" in saved
    return saved


def typed(page, button="Review changes"):
    return page.form_with(button)[0]["fields"]


def revision(town, tenant="default"):
    return town.runtime.configuration().revisions[tenant]


def sent(town, action, **fields):
    """The channel and text of each message that one more event sends."""
    before = len(town.provider.sent)
    town.emit(action, workflow="complaints", **{"data": {"kind": "drain"}} | fields)
    town.deliver()
    return [(message.channel, message.text) for message in town.provider.sent[before:]]
