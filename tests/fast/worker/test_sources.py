import pytest

from jitlap.worker.sources import is_local


@pytest.mark.parametrize(
    ("path", "is_users"),
    [
        ("/project/models/net.py", True),
        ("/project/my-site-packages/net.py", True),
        ("/project/.venv/lib/python3.12/site-packages/torch/nn/modules/conv.py", False),
        ("/project/.venv/lib/python3.12/site-packages", False),
        ("/opt/lib/python3/dist-packages/sympy/abc.py", False),
    ],
)
def test_the_packages_of_another_environment_are_not_the_users_code(path, is_users):
    assert is_local(path) == is_users
