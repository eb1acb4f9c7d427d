"""When the next call may go: within the run's budget, and the limits of the study and provider."""

import asyncio
import math

from pytest_llmxai.sources.source import CallError, Request, Source

_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 30.0
_CATCH_UP = 0.01  # seconds that a late timer may make up
_BACK_OFF, _DEEPEST_BACK_OFF = 0.88, 0.8
# Each reply adds this share to the rate, taken as at least _LEAST_BASE so that a low one recovers.
_QUICK_GROWTH, _SLOW_GROWTH, _LEAST_BASE = 0.03, 0.0004, 10.0
_UNPACED = 10_000.0  # calls a second at which pacing no longer matters


class Budget:
    """A call reserves its worst cost before it is sent, so calls in flight cannot pass the cap."""

    def __init__(self, cap: float | None) -> None:
        self.cap = cap
        self.is_spent = False
        self._committed = 0.0
        self._open = 0
        self._changed = asyncio.Event()
        self._turn = asyncio.Lock()

    @property
    def message(self) -> str:
        return (
            f"The budget of ${self.cap:g} has no room for another call. The replies so far are "
            "stored: run again, with a larger --llmxai-budget if need be, to go on from here."
        )

    async def reserve(self, source: Source, request: Request) -> float:
        """The amount that was reserved, which is 0 where there is no cap."""
        if self.cap is None or not (amount := source.worst_cost(request)):
            return 0.0
        async with self._turn:
            while self._committed + amount > self.cap:
                if not self._open:
                    self.is_spent = True
                    raise CallError(self.message, "fatal")
                self._changed.clear()
                await self._changed.wait()
            self._committed += amount
            self._open += 1
        return amount

    def settle(self, reserved: float, cost: float | None) -> None:
        """An unknown cost uses up the whole reservation."""
        if not reserved:
            return
        self._committed += 0.0 if cost is None else cost - reserved
        self._open -= 1
        self._changed.set()


class Pacer:
    """Spaces an LLM's calls. It reads no clock: each method is told the time.

    When the provider asks for fewer calls, all of them pause, and the rate falls under the one that
    was refused. Each reply then raises it: slowly near the refused rate, quickly away from it.
    """

    def __init__(self, rpm: float | None, tpm: float | None) -> None:
        self._least_gap = 60 / rpm if rpm else 0.0
        self._token_seconds = 60 / tpm if tpm else 0.0
        self._rate = self._refused_rate = math.inf
        self._next_call = self._next_token = self._paused_until = -math.inf
        self._pushed_at = -math.inf
        self._is_paused = False
        self._cycle_start: float | None = None
        self._accepted = 0  # calls of this cycle that were not pushed back
        self.pauses = 0  # since the last reply

    def delay(self, now: float) -> float:
        return max(self._next_call, self._next_token, self._paused_until) - now

    def send(self, now: float, tokens: int) -> None:
        if self._is_paused:
            self._resume(now)
        if self._cycle_start is None:
            self._cycle_start = now
        self._accepted += 1
        gap = max(self._least_gap, 1 / self._rate)
        self._next_call = max(self._next_call, now - _CATCH_UP) + gap
        self._next_token = max(self._next_token, now - _CATCH_UP) + tokens * self._token_seconds

    def answered(self, more_tokens: int) -> None:
        """`more_tokens` is what the call used beyond what `send` was told."""
        self.pauses = 0
        self._next_token += more_tokens * self._token_seconds
        if self._rate < _UNPACED and not self._is_paused:
            is_near = _BACK_OFF <= self._rate / self._refused_rate + 1e-9 <= 1.05
            growth = _SLOW_GROWTH if is_near else _QUICK_GROWTH
            self._rate += growth * max(self._rate, _LEAST_BASE)

    def pushed_back(self, now: float, sent_at: float, retry_after: float | None) -> None:
        self._accepted -= 1
        pause = retry_after or 0.0
        if sent_at > self._pushed_at:  # the others that were in flight tell nothing new
            self._pushed_at, self._is_paused = now, True
            pause = pause or min(_LONGEST_PAUSE, _FIRST_PAUSE * 2 ** min(self.pauses, 10))
            self.pauses += 1
        self._paused_until = max(self._paused_until, now + pause)

    def _resume(self, now: float) -> None:
        if self._accepted > 0 and self._cycle_start is not None:
            achieved = self._accepted / max(now - self._cycle_start, 1e-3)
            refused = self._refused_rate = self._rate
            floor = _DEEPEST_BACK_OFF * refused if math.isfinite(refused) else 0.0
            self._rate = min(_BACK_OFF * refused, max(achieved, floor))
        self._is_paused, self._cycle_start, self._accepted = False, now, 0
