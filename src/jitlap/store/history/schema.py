"""The history's tables as the newest migration leaves them.

Read them freely, but leave writing to jitlap. They may change with a migration. Each says what one row is.

- `jitlap_runs`: a record: its id as `name`, its `kind`, the time in UTC, the commit and the machine.
- `jitlap_parts`: a megabyte of a record's JSON, compressed with zstd. The samples are here.
- `jitlap_cases`, `jitlap_metrics`: a name with its settings; a name with its unit and direction.
- `jitlap_results`, `jitlap_figures`: a case's status in a `run` or an import; a metric's value there. Only cases that
  ran and were not wrong have figures.
- `jitlap_contexts`: the compiler, device and environment that some results ran with.
- `jitlap_acceptances`: an accepted change.
- `jitlap_version`: the last migration.
"""

import hashlib
import json

import sqlalchemy as sa
from sqlalchemy.dialects import mysql

VERSION_TABLE = "jitlap_version"
VERSIONS = ("1",)
"""Every migration, in order. They are listed here since importing Alembic to ask would slow each command."""

REPLACED = "merged"
"""The kind of a part whose results are in a merged run."""
REMOVED = "removed"
"""The kind of a run that was taken out. Its record stays, so that no sync or import brings it back."""
IMPORT = "import-"
"""Starts the id of a run that was read from another tool's file."""

metadata = sa.MetaData()

_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
_TEXT = sa.Text().with_variant(mysql.LONGTEXT(), "mysql")


def digest(*parts: str) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


def _keyed(name: str, *columns: sa.Column) -> sa.Table:  # type: ignore[type-arg]
    """`digest` is of what tells the rows apart. No database then has a say in which texts are equal."""
    identity = sa.Column("id", _ID, primary_key=True, autoincrement=False)
    return sa.Table(name, metadata, identity, sa.Column("digest", sa.String(32), nullable=False, unique=True), *columns)


version = sa.Table(VERSION_TABLE, sa.MetaData(), sa.Column("version_num", sa.String(32), primary_key=True))
runs = _keyed(
    "jitlap_runs",
    sa.Column("name", _TEXT, nullable=False),
    sa.Column("kind", sa.String(32), nullable=False),
    sa.Column("started", sa.DateTime().with_variant(mysql.DATETIME(fsp=6), "mysql")),
    sa.Column("commit_id", _TEXT),
    sa.Column("branch", _TEXT),
    sa.Column("dirty", sa.Boolean, nullable=False),
    sa.Column("suite", _TEXT),
    sa.Column("host", _TEXT),
    sa.Column("cpu", _TEXT),
    sa.Column("cores", sa.Integer),
    sa.Column("gpu", _TEXT),
    sa.Column("pending", sa.Integer, nullable=False),
    sa.Column("details", _TEXT, nullable=False),
)
contexts = _keyed("jitlap_contexts", sa.Column("data", _TEXT, nullable=False))
acceptances = _keyed("jitlap_acceptances", sa.Column("data", _TEXT, nullable=False))
cases = _keyed("jitlap_cases", sa.Column("name", _TEXT, nullable=False), sa.Column("settings", _TEXT, nullable=False))
metrics = _keyed(
    "jitlap_metrics",
    sa.Column("name", _TEXT, nullable=False),
    sa.Column("unit", _TEXT, nullable=False),
    sa.Column("better", sa.String(8), nullable=False),
)
parts = sa.Table(
    "jitlap_parts",
    metadata,
    sa.Column("run_id", _ID, sa.ForeignKey(runs.c.id), primary_key=True),
    sa.Column("place", sa.Integer, primary_key=True),
    sa.Column("data", sa.LargeBinary().with_variant(mysql.MEDIUMBLOB(), "mysql"), nullable=False),
)
results = sa.Table(
    "jitlap_results",
    metadata,
    sa.Column("run_id", _ID, sa.ForeignKey(runs.c.id), primary_key=True),
    sa.Column("place", sa.Integer, primary_key=True),
    sa.Column("case_id", _ID, sa.ForeignKey(cases.c.id), nullable=False),
    sa.Column("status", sa.String(32), nullable=False),
    sa.Column("reason", _TEXT),
    sa.Column("context_id", _ID, sa.ForeignKey(contexts.c.id)),
    sa.Index("jitlap_results_by_case", "case_id"),
)
figures = sa.Table(
    "jitlap_figures",
    metadata,
    sa.Column("run_id", _ID, primary_key=True),
    sa.Column("place", sa.Integer, primary_key=True),
    sa.Column("metric_id", _ID, sa.ForeignKey(metrics.c.id), primary_key=True),
    sa.Column("value", sa.Double, nullable=False),
    sa.ForeignKeyConstraint(["run_id", "place"], [results.c.run_id, results.c.place]),
)
