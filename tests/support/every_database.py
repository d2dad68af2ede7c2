"""What the history must do alike on SQLite, PostgreSQL and MySQL. Each tier gives its own fixture `history`."""

import json
import random
import signal
import subprocess
import sys
from datetime import UTC, datetime

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from histories import Lab, commit

import jitlap
from jitlap.store.history import schema

TIMED = ("--command", "echo took 5 ms; echo took 7 ms", "--metric", "latency=took {} ms")
FORKING = """
import os, signal, sys
import alembic.command, sqlalchemy as sa
import jitlap, jitlap.store.history.database
jitlap.import_files(sys.argv[2], dry_run=True)
__import__({"sqlite": "sqlite3", "postgresql": "psycopg", "mysql": "pymysql"}[sys.argv[1].partition(":")[0]])

def child(work):
    if not (pid := os.fork()):
        try:
            work()
            os._exit(0)
        finally:
            sys.excepthook(*sys.exc_info())
            os._exit(1)
    return pid

def status(pid):
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
"""


def table(user, name, commits, cases=3):
    rows = [f"c{c},2026-01-01T00:{c:02}:00,case {i},latency,{c + i + 1},ms" for c in commits for i in range(cases)]
    return user.write(name, "\n".join(["commit,time,case,metric,value,unit", *rows]))


def contents(history):
    with history.engine.connect() as connection:
        names = sa.inspect(connection).get_table_names()
        return {name: connection.exec_driver_sql(f"SELECT * FROM {name}").all() for name in names}


def _told(answer, *fields):
    fields = fields or ("commit", "verdict", "state")
    return [tuple(getattr(change, name) for name in fields) for change in answer.changes]


class EveryDatabase:
    def test_a_run_comes_back_whole_from_another_folder(self, user, history):
        record = user.run(*TIMED, "--db", history.url).json
        (user.folder / ".jitlap").rename(user.folder / "elsewhere")
        assert user.jitlap("show", record["id"], env={"JITLAP_DB": history.url}).json == record
        (row,) = jitlap.rows(db=history.url, samples=True)
        assert (row["run"], row["value"], row["samples"]) == (record["id"], 0.006, [[0.005, 0.007]])
        assert row["time"] == datetime.fromisoformat(record["started"])

    def test_the_migrations_make_the_schema_that_the_code_uses(self, user, history):
        jitlap.import_files(table(user, "t.csv", [1]), db=history.url)
        with history.engine.connect() as connection:
            context = MigrationContext.configure(connection, opts={"version_table": schema.VERSION_TABLE})
            assert compare_metadata(context, schema.metadata) == []
        config = Config()
        config.set_main_option("script_location", "jitlap.store.history:migrations")
        assert [one.revision for one in ScriptDirectory.from_config(config).walk_revisions()][::-1] == list(
            schema.VERSIONS
        )

    def test_text_and_numbers_are_kept_exactly(self, user, history):
        names = ["Case", "case", "case ", "cäse", "😀 %s \\ _", "x'); DROP TABLE jitlap_runs; --", "y" * 70_000]
        value, moment = 0.1234567890123456e-7, datetime(2040, 3, 4, 5, 6, 7, 890123, UTC)
        rows = [{"case": name, "metric": "latency", "value": value, "unit": "s", "time": str(moment)} for name in names]
        for name in ("a", "b"):
            jitlap.import_files(user.write("t.json", json.dumps(rows)), db=history.url, commit=name, branch="nul\0")
        found = jitlap.rows(db=history.url)
        assert [(row["case"], row["value"], row["time"]) for row in found] == [
            (name, value, moment) for name in names
        ] * 2
        assert jitlap.load_run(found[0]["run"], db=history.url).source.branch == "nul\0"
        assert [row["commit"] for row in jitlap.rows(db=history.url, keywords="^case$")] == ["a", "b"]

    def test_a_history_that_has_grown_adds_only_its_new_runs(self, user, history):
        assert len(jitlap.import_files(table(user, "old.csv", range(3)), db=history.url).stored) == 3
        before = contents(history)
        assert jitlap.import_files([table(user, "copy.csv", range(3))] * 2, db=history.url).stored == []
        assert contents(history) == before
        assert len(jitlap.import_files([table(user, "new.csv", range(5))] * 2, db=history.url).stored) == 2
        assert [row["value"] for row in jitlap.rows(db=history.url, keywords="case 0")] == [
            0.001,
            0.002,
            0.003,
            0.004,
            0.005,
        ]

    def test_a_fault_found_while_storing_takes_the_whole_import_back(self, user, history):
        jitlap.import_files(table(user, "first.csv", [9]), db=history.url)
        before, bad = contents(history), user.write("bad.csv", "case,metric,value,unit\na,cost,1,ms\na,cost,1,MB")
        with pytest.raises(jitlap.InputError, match="in both B and s"):
            jitlap.import_files([table(user, "good.csv", range(3), cases=4000), bad], db=history.url)
        assert contents(history) == before

    def test_an_unfinished_run_gives_way_to_its_whole_record(self, user, history):
        whole = user.run("--command", "true", "--command", "true 2").json
        half = whole | {"finished": None, "results": whole["results"][:1], "pending": [whole["results"][1]["case"]]}
        for record, count in ((half, 1), (whole, 2), (half, 2)):
            jitlap.import_files(user.write("record.json", json.dumps(record)), db=history.url)
            assert len(jitlap.rows(db=history.url)) == count

    def test_a_newer_store_is_refused_untouched(self, user, history):
        jitlap.import_files(table(user, "t.csv", [1]), db=history.url)
        with history.engine.begin() as connection:
            connection.execute(schema.version.update().values(version_num="99"))
        before = contents(history)
        for arguments, status in [
            (["import", table(user, "u.csv", [2])], 2),
            (["export"], 2),
            (["run", *TIMED], 3),
            (["sync"], 2),
        ]:
            done = user.jitlap(*arguments, "--db", history.url)
            assert (done.status, "newer jitlap" in done.err) == (status, True)
        assert contents(history) == before

    def test_an_accepted_alert_keeps_its_state_as_the_history_grows(self, tmp_path, history):
        lab, note = Lab(tmp_path, history.url), "the price of 😀'; --"
        lab.series([1.0] * 15 + [1.1] * 6)
        (first,) = lab.changes().changes
        assert _told(lab.changes(accept=first.event, note=note), "state") == [("accepted",)]
        lab.series([1.1] * 20 + [1.3] * 6, 21)
        answer = lab.changes()
        assert _told(answer, "commit", "state", "note") == [(commit(41), "open", None), (commit(15), "accepted", note)]
        assert answer.changes[1].id == first.id
        lab.changes(accept=answer.changes[0].id, note="too", reopen=first.id)
        assert _told(lab.changes(), "state") == [("accepted",), ("open",)]

    def test_a_removed_run_leaves_its_series_and_only_undo_brings_it_back(self, tmp_path, history):
        def commits():
            return [row["commit"] for row in jitlap.rows(db=history.url)]

        lab = Lab(tmp_path, history.url)
        lab.series([1, "wrong", 1])
        lab.store()
        assert jitlap.remove("run1", dry_run=True, db=history.url).runs == ["run1"] and len(commits()) == 3
        jitlap.remove("run1", db=history.url)
        jitlap.import_files("runs.json", db=history.url)
        assert commits() == [commit(0), commit(2)] and lab.changes().changes == []
        jitlap.remove("run1", undo=True, db=history.url)
        assert commits() == [commit(0), commit(1), commit(2)]


class EveryDatabaseUnderStress:
    def test_samples_beyond_the_servers_packet_limit_are_kept(self, user, history):
        generator = random.Random(0)
        times = [generator.random() + 1 for _ in range(700_000)]
        file = user.write("h.json", json.dumps({"results": [{"command": "x", "mean": 1, "times": times}]}))
        jitlap.import_files(file, db=history.url)
        assert jitlap.rows(db=history.url, samples=True)[0]["samples"] == [times]
        assert sum(len(row[2]) for row in contents(history)["jitlap_parts"]) > 4 << 20

    def test_eight_writers_that_start_on_an_empty_database_lose_nothing(self, user, history):
        files = [table(user, f"{index}.csv", [index, 20, 30 + index], cases=200) for index in range(8)]
        code = """
def write(file):
    for name in (file, sys.argv[2]):
        print(*jitlap.import_files(name, db=sys.argv[1]).stored, "", flush=True)
sys.exit(any([status(pid) for pid in [child(lambda: write(file)) for file in sys.argv[2:]]]))
"""
        stored = subprocess.check_output([sys.executable, "-c", FORKING + code, history.url, *files], text=True).split()
        assert len(stored) == len(set(stored)) == 17
        assert len(jitlap.rows(db=history.url, samples=True)) == 17 * 200

    def test_a_kill_after_any_statement_of_the_migration_or_the_write_leaves_no_half_run(self, user, history):
        code = """
def write(last):
    done = iter(range(last + 1))
    kill = lambda *_: next(done) == last and os.kill(os.getpid(), signal.SIGKILL)
    sa.event.listen(sa.Engine, "after_cursor_execute", kill)
    jitlap.import_files(sys.argv[2], db=sys.argv[1])
for line in sys.stdin:
    print(status(child(lambda: write(int(line)))), flush=True)
"""
        for commits, rows_before in (([1, 2], 0), ([3, 4], 6)):  # the first makes the tables too
            command = [sys.executable, "-c", FORKING + code, history.url, table(user, "t.csv", commits)]
            with subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1
            ) as writer:
                for last in range(100):
                    print(last, file=writer.stdin)
                    if (status := int(writer.stdout.readline())) != -signal.SIGKILL:
                        break
                    left = contents(history)
                    counts = [len(left.get(f"jitlap_{name}", [])) for name in ("runs", "parts", "results", "figures")]
                    assert counts == [rows_before // 3] * 2 + [rows_before] * 2
            assert (status, last > 10) == (0, True)
            assert len(jitlap.rows(db=history.url, samples=True)) == rows_before + 6
