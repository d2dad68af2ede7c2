"""The README and the docs, with their examples."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = {path: path.read_text("utf-8") for path in [*sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("*.md"))]}
README = PAGES[ROOT / "README.md"]


def blocks(text):
    return re.findall(r"^```(\w+)\n(.*?)^```", text, re.M | re.S)


BLOCKS = [block for text in PAGES.values() for block in blocks(text)]


def save_files(user):
    """Each example whose first line names a file."""
    for _, text in BLOCKS:
        if name := re.match(r"# (\w+\.(py|yaml))\n", text):
            user.write(name[1], text)
    return user
