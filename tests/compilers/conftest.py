import pytest
from warm import Servers, WarmUser


@pytest.fixture(scope="session")
def new_user(tmp_path_factory):
    servers = Servers.of_this_run(tmp_path_factory)
    return lambda folder=None: WarmUser(folder or tmp_path_factory.mktemp("user"), servers)


@pytest.fixture
def user(new_user, tmp_path):
    return new_user(tmp_path)


@pytest.fixture(scope="session")
def regular(new_user):
    """A user whose folder, and so whose bundles and exports, all test files share."""
    return new_user()
