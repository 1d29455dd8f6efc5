"""Each limit, lowered by its flag, at the limit and one past it. full_size.py has the same at the defaults."""

import pytest

from tests.limits.cases import CASES


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_at_a_limit_a_source_works_and_past_it_only_that_source_fails(world, site, case):
    for name, amount in zip(("within", "beyond"), case.amounts(case.lowered), strict=True):
        world.source(name, **case.build(site(name), amount))
    flags = (case.flag, case.lowered)
    if case.field.startswith("max_yaml"):  # No kind has a field of that shape.
        assert "within-000000" in world.agent("render", "within", "-f", world.files, *flags).out
        world.source("within")
        world.commit({"within/a.json": site("plain").manifest})
    sources = world.sync(*flags, code=1).sources
    assert sources["within"]["state"] == "Ready", sources["within"]["message"]
    assert world.conditions("beyond")["Stalled"]["reason"] == "LimitExceeded"
    assert "over the limit of" in sources["beyond"]["message"] and case.flag in sources["beyond"]["message"]


def test_the_shortest_interval_is_a_second_and_no_duration_is_too_long(world, site):
    longest = "999999999h" * 3
    world.source("within", interval="1s", **site("within").archive())
    world.source("beyond", interval="999ms", **site("beyond").archive())
    world.source("patient", interval=longest, timeout=longest, wait=True, **site("patient").archive())
    sources = world.sync(code=1).sources
    assert sources["within"]["state"] == sources["patient"]["state"] == "Ready"
    assert "1s" in sources["beyond"]["message"] and "--min-interval" in sources["beyond"]["message"]
