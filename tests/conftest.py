import functools
import os
import shutil
import signal
from types import SimpleNamespace

import pytest
import sqlalchemy as sa
from hypothesis import settings

pytest_plugins = ["origins"]
pytest.register_assert_rewrite("users", "every_database", "every_store")
import sites  # noqa: E402
import tiny  # noqa: E402
from histories import Lab  # noqa: E402
from users import User  # noqa: E402
from warm import Servers, WarmUser  # noqa: E402

from jitlap.children import environment  # noqa: E402
from jitlap.suite import registry  # noqa: E402

os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "CI": "true", "HF_HUB_DISABLE_TELEMETRY": "1"}
# With no login, the clouds' clients would ask a metadata address for one. Their tests name a server on loopback.
os.environ |= {"AWS_EC2_METADATA_DISABLED": "true", "NO_GCE_CHECK": "true", "GCSFS_NO_TELEMETRY": "1"}
for name in [
    name for name in os.environ if name.startswith(("JITLAP_", "FSSPEC_", "GITHUB_", "GH_", "GITLAB_", "CI_"))
]:
    del os.environ[name]
# Without bytecode, each of the many processes that the tests start would compile jitlap again.
for name in ("FORCE_COLOR", "PYTHONDONTWRITEBYTECODE"):
    os.environ.pop(name, None)
# A background job starts with SIGINT ignored, and would pass that on to the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--forbid-skips", action="store_true", help="fail a test that would be skipped")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--forbid-skips"):
        report.outcome, report.longrepr = "failed", f"skips are forbidden: {report.longrepr[2]}"
    return report


def pytest_runtest_setup(item):
    for name in environment.withheld(()):  # libraries set some at import, and every record would have a note on them
        del os.environ[name]
    for mark in item.iter_markers("needs"):
        if not any(map(shutil.which, mark.args)):
            pytest.skip(f"needs the program {mark.args[0]}")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["JITLAP_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["JITLAP_LOCKS"] = str(tmp_path_factory.mktemp("locks"))  # or the tests would wait for each other


def _has_numpy_backend(request):
    return request.path.relative_to(request.config.rootpath).parts[1] in ("fast", "slow", "services")


@pytest.fixture(scope="module", autouse=True)
def numpy_backend(request, private_cache):
    """Installs the NumPy backend and the stored bundles, for the tiers that use no real compiler."""
    with pytest.MonkeyPatch.context() as patch:
        if _has_numpy_backend(request):
            patch.syspath_prepend(tiny.SITE)
            patch.setenv("PYTHONPATH", str(tiny.SITE))
            patch.setenv("JITLAP_CACHE", os.environ["JITLAP_CACHE"] + "-of-stored-bundles")
        for member in vars(registry).values():
            if hasattr(member, "cache_clear"):
                member.cache_clear()
        yield


@pytest.fixture(scope="module")
def make_user(request, tmp_path_factory):
    """With the NumPy backend, builders and workers are forks too."""
    servers = Servers.of_this_run(tmp_path_factory)
    return functools.partial(WarmUser, servers=servers) if _has_numpy_backend(request) else User


@pytest.fixture
def user(make_user, tmp_path):
    return make_user(tmp_path)


@pytest.fixture(scope="module")
def regular(make_user, tmp_path_factory):
    """A user whose folder, and so whose bundles, last through one test file."""
    return make_user(tmp_path_factory.mktemp("regular"))


@pytest.fixture
def lab(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Lab(tmp_path)


@pytest.fixture
def history(tmp_path, monkeypatch):
    """An empty one in SQLite. tests/services has those on servers."""
    monkeypatch.chdir(tmp_path)
    url = f"sqlite:///{tmp_path}/a history.db"
    return SimpleNamespace(url=url, engine=sa.create_engine(url, poolclass=sa.NullPool))


@pytest.fixture(scope="module")
def site(regular):
    return sites.write(regular)


@pytest.fixture(scope="module")
def site_server(regular, site):
    with sites.serving(regular) as client:
        yield client
