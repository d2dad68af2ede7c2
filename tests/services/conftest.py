import contextlib
from types import SimpleNamespace

import pytest
import sqlalchemy as sa
from servers import Mysql, Postgresql

import jitlap


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Saves one file and reads it, without storing it."""
    monkeypatch.chdir(tmp_path)

    def read(content, name="file", /, **flags):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return jitlap.import_files(name, dry_run=True, **flags)

    return read


@pytest.fixture(scope="module")
def server():
    with contextlib.ExitStack() as stack:
        started = {}
        yield lambda kind: started.get(kind) or started.setdefault(kind, stack.enter_context(kind()))


@pytest.fixture(params=["sqlite", "postgresql", "mysql"])
def history(request, server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    own = None if request.param == "sqlite" else server({"postgresql": Postgresql, "mysql": Mysql}[request.param])
    url, plain = own.new() if own else [f"sqlite:///{tmp_path}/a history.db"] * 2
    return SimpleNamespace(url=url, server=own, engine=sa.create_engine(plain, poolclass=sa.NullPool))
