"""What the server of forked.py does once for all its forks: imports, and the compiling of schemas and templates."""

import gc
import pkgutil
from pathlib import Path

import jitlap
from jitlap.dashboard import rendering
from jitlap.record.base import Record

ROOT = Path(jitlap.__file__).parent
OF_CHILDREN = ("backends", "bundle", "drivers", "worker", "workloads")
LIBRARIES = ["alembic.command", "alembic.config", "chardet", "sqlalchemy.dialects.sqlite", "scipy.special"]


def _build(model):
    for subclass in model.__subclasses__():
        subclass.model_rebuild(raise_errors=False)
        _build(subclass)


for path in sorted(ROOT.rglob("*.py")):
    parts = path.relative_to(ROOT).with_suffix("").parts
    if parts[0] not in OF_CHILDREN and not {"cluster", "migrations", "__init__", "__main__"} & set(parts):
        pkgutil.resolve_name(".".join(["jitlap", *parts]))
for name in LIBRARIES:
    pkgutil.resolve_name(name)
_build(Record)
templates = rendering._environment()
for name in templates.list_templates(extensions=["html"]):
    templates.get_template(name)
gc.freeze()
