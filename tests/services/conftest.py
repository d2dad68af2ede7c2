import contextlib
from types import SimpleNamespace

import pytest
import sqlalchemy as sa
from servers import Mysql, Postgresql


@pytest.fixture(scope="session")
def server():
    """Gives the one server of a kind, which starts at first need."""
    with contextlib.ExitStack() as stack:
        started = {}
        yield lambda kind: started.get(kind) or started.setdefault(kind, stack.enter_context(kind()))


@pytest.fixture(params=["postgresql", "mysql"])
def history(request, server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    own = server({"postgresql": Postgresql, "mysql": Mysql}[request.param])
    url, plain = own.new()
    return SimpleNamespace(url=url, server=own, engine=sa.create_engine(plain, poolclass=sa.NullPool))
