"""Keeping one provider's slots full. Each provider has its own sender, so a dead one holds up no other."""

import asyncio
import itertools
import logging
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from tidings.logs import log_failure
from tidings.model.deliveries import Status
from tidings.model.outcomes import Outcome, Result
from tidings.model.parents import at_home
from tidings.model.reasons import Reason
from tidings.model.time import Millis
from tidings.outbox.queue import EVERYTHING, Claim, PassFilter
from tidings.outbox.sending.claims import LARGEST_CLAIM, ClaimResult, Claims, heartbeat
from tidings.outbox.sending.gate import Send
from tidings.outbox.sending.mail import FileErased, naming_only, with_files
from tidings.outbox.sending.recording import AnsweredAttempt, EndedClaim
from tidings.outbox.sending.verdicts import without_attempt
from tidings.process.event_loop import wait_at_most
from tidings.runtime import Runtime

IDLE_SECONDS = 1.0
# A single pass waits this long for a rate limit; beyond it, the rest is left to the next pass.
_LONGEST_PASS_WAIT = 5000
_PASS_POLL_SECONDS = 0.05
_CONSENT_WAIT = 30_000
_CONSENT_THREADS = 32
_FILE_WAIT = 10_000
_OUTAGE_SECONDS = 0.5
_GRACE_SECONDS = 5
_TRIES_WHEN_ENDING = 20
_LONGEST_GATHERING_SECONDS = 0.02

log = logging.getLogger(__name__)

# Told of each claim that has ended, and whether it still held.
Listener = Callable[[EndedClaim, bool], None]


@dataclass(slots=True)
class Budget:
    """How many more messages a sender may start. None is no limit."""

    left: int | None = None

    def reserve(self, wanted: int) -> int:
        if self.left is None:
            return wanted
        granted = min(wanted, self.left)
        self.left -= granted
        return granted

    def give_back(self, unused: int) -> None:
        if self.left is not None:
            self.left += unused


class Sender:
    def __init__(
        self, runtime: Runtime, provider: str, listener: Listener, budget: Budget, only: PassFilter = EVERYTHING
    ) -> None:
        self._runtime = runtime
        self._name = provider
        self._listener = listener
        self._budget = budget
        self._claims = Claims(runtime, provider, only)
        self._woken = asyncio.Event()
        self._stopping = False
        self._tasks: set[asyncio.Task[None]] = set()
        self._ended: list[AnsweredAttempt | EndedClaim] = []
        self._tokens: Counter[str] = Counter()
        self._in_flight: Counter[str] = Counter()
        self._renewed_at: Millis = 0
        self._places = itertools.count()
        self._under_way = 0
        self._all_ended = asyncio.Event()
        self._claim_seconds = 0.0

    def wake(self) -> None:
        self._woken.set()

    def stop(self) -> None:
        """It claims no more, and `run` returns once what is in flight has been recorded."""
        self._stopping = True
        self._woken.set()

    async def run(self, *, until_idle: bool) -> None:
        # The consent source is asked in threads of its own, so that a slow one takes none from intake.
        with (
            ThreadPoolExecutor(1, f"tidings-{self._name}") as thread,
            ThreadPoolExecutor(_CONSENT_THREADS, f"tidings-{self._name}-consent") as self._consent_threads,
        ):
            failures = 0
            while not (self._stopping and self._idle):
                await self._let_attempts_end()
                self._woken.clear()
                try:
                    # After a failure, record first and claim later: the fault may lie in what would be claimed.
                    result = await self._settle_and_claim(
                        thread, claiming=not (self._stopping or (failures and self._ended))
                    )
                except Exception as error:  # Outcomes are kept, and recorded when the database is back.
                    failures += 1
                    if (until_idle or self._stopping) and (self._idle or failures >= _TRIES_WHEN_ENDING):
                        raise
                    log_failure(log, "outbox_unavailable", error, provider=self._name)
                    await asyncio.sleep(min(_OUTAGE_SECONDS * failures, 2))
                    continue
                if failures:
                    failures = 0
                elif not await self._rest(result, until_idle):
                    return

    @property
    def _idle(self) -> bool:
        return not self._tokens

    async def _let_attempts_end(self) -> None:
        """Most of a commit's cost is fixed, so it waits as long as one takes for more outcomes to share it."""
        if self._ended and self._under_way:
            self._all_ended.clear()
            await wait_at_most(self._all_ended, min(self._claim_seconds, _LONGEST_GATHERING_SECONDS))

    async def _settle_and_claim(self, thread: ThreadPoolExecutor, *, claiming: bool) -> ClaimResult:
        ended, self._ended = self._ended, []
        now = self._runtime.now()
        if self._idle:
            self._renewed_at = now
        renew = list(self._tokens) if now - self._renewed_at >= heartbeat(self._runtime) else []
        in_flight = self._in_flight - Counter(one.claim.tenant for one in ended)
        wanted = self._budget.reserve(LARGEST_CLAIM) if claiming else 0
        began = time.monotonic()
        try:
            result = await asyncio.get_running_loop().run_in_executor(
                thread, self._claims.settle_and_claim, ended, wanted, renew, in_flight
            )
        except Exception:
            self._ended += ended
            self._budget.give_back(wanted)
            raise
        self._claim_seconds = time.monotonic() - began
        self._under_way += len(result.sends)
        self._budget.give_back(wanted - len(result.sends))
        if renew:
            self._renewed_at = now
        self._tokens.update(send.claim.token for send in result.sends)
        self._tokens -= Counter(one.claim.token for one in ended)
        self._in_flight = in_flight + Counter(send.claim.tenant for send in result.sends)
        for send in result.sends:
            task = asyncio.create_task(self._attempt(send, result))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        for one, held in result.recorded:
            self._listener(one, held)
        return result

    async def _rest(self, result: ClaimResult, until_idle: bool) -> bool:
        """Waits until there may be something to do. False if a single pass is over."""
        now = self._runtime.now()
        wait = None if result.again_at is None else result.again_at - now
        if wait is not None and wait <= 0:
            await asyncio.sleep(0)
            return True
        if self._idle and (until_idle or self._stopping):
            if self._stopping or not result.held_back or wait is None or wait > _LONGEST_PASS_WAIT:
                return False
            await wait_at_most(self._woken, min(wait / 1000, _PASS_POLL_SECONDS))
            # Under a clock that a test has set, waiting changes nothing.
            return self._runtime.now() > now
        if self._idle and (wait is None or wait > IDLE_SECONDS * 1000):
            # The worker wakes it that often while anything is queued.
            await self._woken.wait()
        else:
            await wait_at_most(self._woken, min(IDLE_SECONDS, heartbeat(self._runtime) / 1000, (wait or 1e9) / 1000))
        return True

    async def _attempt(self, send: Send, claimed: ClaimResult) -> None:
        ended = (await self._unless_refused(send) if send.ask_consent else None) or await self._send(send, claimed)
        if isinstance(ended, EndedClaim):
            ended.counted_at = claimed.starts[send.claim.tenant].at
        self._ended.append(ended)
        self._under_way -= 1
        if not self._under_way:
            self._all_ended.set()
        self._woken.set()

    async def _send(self, send: Send, claimed: ClaimResult) -> AnsweredAttempt | EndedClaim:
        runtime, claim, message = self._runtime, send.claim, send.message
        if message.content.mail and message.content.mail.files:
            try:
                message = await asyncio.to_thread(with_files, runtime, claim.event_seq, message)
            except FileErased as name:
                state, _ = without_attempt(claim, Status.FAILED, Reason.MISSING_FILE, runtime.now())
                return EndedClaim(claim, (state._replace(detail=f"the attachment '{name}' has been erased"), None))
            except Exception as error:  # Whatever went wrong, nothing has left.
                log_failure(log, "file_unavailable", error, delivery=claim.id)
                return EndedClaim(claim, without_attempt(claim, Status.QUEUED, None, runtime.now() + _FILE_WAIT))
        if (now := runtime.now()) >= claimed.lease_until:
            # This process was frozen, and another may have taken the delivery since.
            return EndedClaim(claim, without_attempt(claim, Status.QUEUED, None, now))
        began_ns, place = time.time_ns(), next(self._places)
        try:
            # For a plug-in that ignores its own deadline. Some providers make three requests for one message.
            async with asyncio.timeout(send.provider.settings.timeout.total_seconds() * 3 + _GRACE_SECONDS):
                outcome = await send.provider.send(message)
            if not isinstance(outcome, Outcome):
                raise TypeError("send must return an Outcome")
        except TimeoutError:
            outcome = Outcome(Result.UNKNOWN, "the provider did not keep to its timeout")
        except Exception as error:  # Nothing says how far it got.
            log_failure(log, "provider_raised", error, provider=self._name, delivery=claim.id)
            outcome = Outcome(Result.UNKNOWN, f"the provider raised {type(error).__name__}")
        if send.remark and outcome.result is Result.SENT:
            outcome = replace(outcome, detail=send.remark)
        if runtime.tracer and claim.traceparent:
            facts = {
                "tenant": claim.tenant,
                "delivery": claim.id,
                "channel": claim.channel,
                "provider": claim.provider,
                "attempt": claim.attempts,
                "result": outcome.result,
            }
            runtime.tracer.record("attempt", claim.traceparent, began_ns, facts, failed=outcome.result != Result.SENT)
        return AnsweredAttempt(claim, send.provider, outcome, runtime.now(), claimed.starts[claim.tenant], place)

    async def _unless_refused(self, send: Send) -> EndedClaim | None:
        """Asks the outside consent source. None means go ahead."""
        runtime, claim = self._runtime, send.claim
        try:
            answer = await self._outside_answer(claim, claim.recipient)
            if send.named and _agrees(answer, send.needs_yes):
                agreed = [
                    one for one, yes in send.named.items() if _agrees(await self._outside_answer(claim, one), yes)
                ]
                send.message = naming_only(send.message, agreed)
        except Exception as error:  # Whatever went wrong, we do not know the answer.
            log_failure(log, "consent_unavailable", error, delivery=claim.id)
            if runtime.settings.consent.on_outage == "send":
                return None
            later = runtime.now() + _CONSENT_WAIT
            return EndedClaim(claim, without_attempt(claim, Status.QUEUED, Reason.CONSENT_DOWN, later))
        if _agrees(answer, send.needs_yes):
            return None
        reason = Reason.NO_CONSENT if answer is None else Reason.OPTED_OUT
        return EndedClaim(claim, without_attempt(claim, Status.SKIPPED, reason, runtime.now()))

    async def _outside_answer(self, claim: Claim, recipient: str) -> bool | None:
        assert self._runtime.preferences is not None
        ask, whom = self._runtime.preferences.consent, at_home(claim.tenant, recipient)
        return await asyncio.get_running_loop().run_in_executor(self._consent_threads, ask, *whom, claim.channel)


def _agrees(answer: bool | None, needs_yes: bool) -> bool:
    return not needs_yes if answer is None else answer
