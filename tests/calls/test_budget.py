import asyncio
import random
from types import SimpleNamespace

import pytest

from pytest_llmxai.calls.pacing import Budget
from pytest_llmxai.sources.source import CallError


@pytest.mark.parametrize("seed", range(20))
def test_spending_never_passes_the_cap_and_stops_only_near_it(seed):
    draw, budget, billed = random.Random(seed), Budget(10.0), []

    async def call():
        worst = draw.uniform(0.1, 1.0)
        await budget.reserve(SimpleNamespace(worst_cost=lambda _: worst), None)
        for _ in range(draw.randrange(5)):
            await asyncio.sleep(0)
        cost = None if draw.random() < 0.1 else draw.uniform(0, worst)
        billed.append(worst if cost is None else cost)
        budget.settle(worst, cost)

    async def run():
        return await asyncio.gather(*(call() for _ in range(100)), return_exceptions=True)

    assert {type(outcome) for outcome in asyncio.run(run())} == {type(None), CallError}
    assert 9.0 < sum(billed) <= 10.0
