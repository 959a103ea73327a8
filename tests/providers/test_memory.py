import pytest

from tests.providers.contract import make_message, send, send_all
from tidings.model.errors import InvalidInput
from tidings.model.outcomes import Outcome, Result
from tidings.providers.memory import MemoryProvider


def test_queued_answers_come_first_and_only_accepted_messages_count_as_sent():
    provider = MemoryProvider(respond=lambda message: "opted_out" if message.text == "c" else "sent")
    provider.answer("retry", Outcome(Result.SENT, vendor_id="m1"))
    outcomes = send_all(provider, *map(make_message, "abcd"))
    assert [outcome.result for outcome in outcomes] == ["retry", "sent", "opted_out", "sent"]
    assert ([message.text for message in provider.sent], len(provider.attempts)) == (["b", "d"], 4)


def test_an_exception_can_be_scripted():
    provider = MemoryProvider()
    provider.answer(RuntimeError("crash"))
    with pytest.raises(RuntimeError):
        send(provider)


def test_common_settings_are_keywords_and_a_typo_is_refused():
    settings = MemoryProvider(["sms"], rate="2/m", tenants=["PB"]).settings
    assert (settings.channels, settings.rate.count, settings.tenants) == (["sms"], 2, ["pb"])
    with pytest.raises(InvalidInput, match="Did you mean 'concurrency'"):
        MemoryProvider(concurency=2)
