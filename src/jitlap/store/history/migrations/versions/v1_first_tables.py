"""The first tables."""

from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import mysql

revision, down_revision = "1", None

_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
_TEXT = sa.Text().with_variant(mysql.LONGTEXT(), "mysql")
_MYSQL = {"mysql_engine": "InnoDB", "mysql_charset": "utf8mb4", "mysql_collate": "utf8mb4_bin"}


def _table(name: str, *parts: Any, **options: Any) -> None:
    op.create_table(name, *parts, if_not_exists=True, **_MYSQL, **options)


def _keyed(name: str, *columns: Any) -> None:
    identity = sa.Column("id", _ID, primary_key=True, autoincrement=False)
    digest = sa.Column("digest", sa.String(32), nullable=False, unique=True)
    _table(name, identity, digest, *columns)


def _texts(*names: str) -> list[Any]:
    return [sa.Column(name, _TEXT, nullable=False) for name in names]


def _place(*reference: Any) -> list[Any]:
    return [sa.Column("run_id", _ID, *reference, primary_key=True), sa.Column("place", sa.Integer, primary_key=True)]


def upgrade() -> None:
    _keyed(
        "jitlap_runs",
        *_texts("name", "details"),
        sa.Column("kind", sa.String(32), nullable=False),
        sa.Column("started", sa.DateTime().with_variant(mysql.DATETIME(fsp=6), "mysql")),
        *(sa.Column(name, _TEXT) for name in ("commit_id", "branch", "suite", "host", "cpu", "gpu")),
        sa.Column("dirty", sa.Boolean, nullable=False),
        sa.Column("cores", sa.Integer),
        sa.Column("pending", sa.Integer, nullable=False),
    )
    _keyed("jitlap_cases", *_texts("name", "settings"))
    _keyed("jitlap_contexts", *_texts("data"))
    _keyed("jitlap_acceptances", *_texts("data"))
    _keyed("jitlap_metrics", *_texts("name", "unit"), sa.Column("better", sa.String(8), nullable=False))
    _table(
        "jitlap_parts",
        *_place(sa.ForeignKey("jitlap_runs.id")),
        sa.Column("data", sa.LargeBinary().with_variant(mysql.MEDIUMBLOB(), "mysql"), nullable=False),
    )
    _table(
        "jitlap_results",
        *_place(sa.ForeignKey("jitlap_runs.id")),
        sa.Column("case_id", _ID, sa.ForeignKey("jitlap_cases.id"), nullable=False),
        sa.Column("status", sa.String(32), nullable=False),
        sa.Column("reason", _TEXT),
        sa.Column("context_id", _ID, sa.ForeignKey("jitlap_contexts.id")),
        sqlite_with_rowid=False,
    )
    if "jitlap_results_by_case" not in {
        index["name"] for index in sa.inspect(op.get_bind()).get_indexes("jitlap_results")
    }:
        op.create_index("jitlap_results_by_case", "jitlap_results", ["case_id"])
    _table(
        "jitlap_figures",
        *_place(),
        sa.Column("metric_id", _ID, sa.ForeignKey("jitlap_metrics.id"), primary_key=True),
        sa.Column("value", sa.Double, nullable=False),
        sa.ForeignKeyConstraint(["run_id", "place"], ["jitlap_results.run_id", "jitlap_results.place"]),
        sqlite_with_rowid=False,
    )
