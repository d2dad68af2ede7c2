import pytest

import jitlap


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Saves one file and reads it, without storing it."""
    monkeypatch.chdir(tmp_path)

    def read(content, name="file", /, **flags):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return jitlap.import_files(name, dry_run=True, **flags)

    return read
