"""A case that never ends."""

import pytest
import tiny


@pytest.mark.parametrize(("when", "doing"), [("build", "building the model"), ("run", "running the warm-up calls")])
def test_a_hang_times_out_and_the_log_shows_where(user, when, doing):
    result = user.run(*tiny.breaking(user, "hang", when), "--set", "timeout=6").result()
    assert result["status"] == "timeout"
    assert result["reason"].startswith(f"while {doing}")
    assert "in strike" in user.log(result)
