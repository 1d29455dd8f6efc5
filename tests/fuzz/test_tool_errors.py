import pytest

from gitops_agent.render.tool_errors import scrub
from tests.fuzz.inputs import SECRET


@pytest.mark.parametrize("quote", "\"'`")
def test_a_long_quote_in_a_programs_error_is_masked_whole(quote):
    assert SECRET not in scrub(f"bad value {quote}{f'{SECRET} ' * 7000}{quote}", [])
