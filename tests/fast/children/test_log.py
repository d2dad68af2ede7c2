import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jitlap.children.log import Log
from jitlap.record.secrets import conceal


@given(st.integers(1, 20))
def test_a_secret_is_hidden_however_the_output_is_split(size):
    data = b"token swordfish\nagain swordfish"
    with tempfile.TemporaryDirectory() as folder:
        with Log(Path(folder) / "log", ["swordfish"]) as log:
            for start in range(0, len(data), size):
                log.write(data[start : start + size])
        assert log.path.read_bytes() == b"token ***\nagain ***"


@pytest.mark.parametrize(
    ("name", "value", "shown"),
    [
        ("env.GITHUB_TOKEN", "abcdef", "***"),
        ("env.AWS_SECRET_ACCESS_KEY", "abcdef", "***"),
        ("param.hf_token", "abcdef", "***"),
        ("env.MIRROR", "https://me:p@ss@example.com/x", "https://***@example.com/x"),
        ("env.TOKENIZERS_PARALLELISM", "false", "false"),
        ("param.tokens", "many", "many"),
    ],
)
def test_secrets_are_known_by_their_name_or_their_place_in_a_url(name, value, shown):
    assert conceal(name, value) == shown
