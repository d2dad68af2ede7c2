"""A file that changes while a bundle is made."""

import os
import time

from jitlap.bundle import fingerprints


def test_a_new_link_elsewhere_is_no_change_but_a_write_or_a_replacement_is(tmp_path):
    paths = [tmp_path / name / "module.py" for name in ("linked", "written", "replaced")]
    for path in [*paths, other := tmp_path / "other" / "module.py"]:
        path.parent.mkdir()
        path.write_text("old")
    time.sleep(0.05)
    started = time.time_ns() - 25_000_000  # files' times come from a coarse clock
    os.link(paths[0], tmp_path / "first")
    os.link(paths[1], tmp_path / "second")
    paths[1].write_text("new")
    paths[2].unlink()
    os.link(other, paths[2])
    prints = fingerprints.take(map(str, paths), started)
    assert [bool(digest) for _, digest in prints.values()] == [True, False, False]
