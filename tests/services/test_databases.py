"""The history on PostgreSQL and MySQL, also through a tunnel."""

import subprocess
import sys

import every_database
import psutil
import pytest
import tiny
from every_database import TIMED, contents, table
from servers import PASSWORD, Sshd, free_port
from waiting import started, until

import jitlap


class TestOnServers(every_database.EveryDatabase, every_database.EveryDatabaseUnderStress):
    pass


def test_a_run_outlasts_a_database_that_is_down_and_sync_stores_it(user, history):
    env = {"JITLAP_DB": history.url}
    history.server.stop()
    try:
        done, finding = user.run(*TIMED, env=env), user.run("--command", "false", env=env)
        assert user.jitlap("sync", env=env).status == 3
    finally:
        history.server.start()
    assert (done.status, finding.status) == (3, 1)
    assert "jitlap sync" in done.err
    assert done.result()["metrics"]["latency"]["value"] == 0.006
    ids = [done.json["id"], finding.json["id"]]
    assert user.jitlap("sync", env=env).json["stored"] == ids
    assert user.jitlap("sync", env=env).json["present"] == ids
    assert [row["status"] for row in jitlap.rows(db=history.url)] == ["unchecked", "failed"]


def test_a_password_is_in_no_message_record_or_log(user, history):
    user.commit("first", {"file": ""})
    refused = history.url.replace(PASSWORD, PASSWORD + "x")
    in_query = refused.replace(f":{PASSWORD}x", "") + "?password=s3cretx"
    mistyped = [refused.replace("://", ":/"), refused.rpartition("/")[0], refused.replace("@127", "127"), "x" + refused]
    said = ""
    for url in [refused, in_query, history.url + "?nonsense=1", *mistyped]:
        process = user.fork("--debug", "sync", "--db", url)
        said += "".join(process.communicate())
        assert process.returncode in (2, 3)
    for url in (history.url, refused):
        printing = ("--command", "env", "--set", "git=HEAD", "--build", "env", "--pass-env", "JITLAP_DB")
        done = user.run(*printing, env={"JITLAP_DB": url})
        assert "PATH=" in user.log(done.result())
        said += done.out + done.err
    said += "".join(path.read_text(errors="replace") for path in user.folder.glob(".jitlap/**/*") if path.is_file())
    assert not [part for part in ("s3cret", "w?rd", "p@ss") if part in said + str(contents(history))]


def test_a_tunnel_leads_to_the_database_and_closes_after_it(user, history, server):
    sshd = server(Sshd)
    url, env = f"{history.url}?ssh={sshd.gateway}", {"JITLAP_SSH": sshd.client()}
    accepted = (sshd.folder / "log").read_text().count("Accepted publickey")
    assert user.jitlap("import", table(user, "t.csv", [1]), "--db", url, env=env).status == 0
    assert len(jitlap.rows(db=history.url)) == 3
    assert (sshd.folder / "log").read_text().count("Accepted publickey") == accepted + 1
    assert not tunnels(sshd)

    stranger = user.jitlap("sync", "--db", url, env={"JITLAP_SSH": sshd.client(known="none")})
    assert (stranger.status, "Host key verification failed" in stranger.err) == (3, True)
    closed = user.jitlap("sync", "--db", url.replace(f":{history.server.port}/", f":{free_port()}/"), env=env)
    assert (closed.status, "cannot reach 127.0.0.1" in closed.err) == (3, True)


def test_a_tunnel_ends_when_jitlap_is_killed(server, monkeypatch):
    monkeypatch.setenv("JITLAP_SSH", (sshd := server(Sshd)).client())
    code = "from jitlap.store.history.tunnel import tunnel\n"
    code += f"with tunnel({sshd.gateway!r}, '127.0.0.1', {sshd.port}): input('\\n')"
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        assert tunnels(sshd)
        holder.kill()
    until(lambda: not tunnels(sshd), 30)


def tunnels(sshd):
    return [one for one in psutil.process_iter(["cmdline"]) if f"ssh://{sshd.gateway}" in (one.info["cmdline"] or [])]


@pytest.mark.parametrize("history", ["mysql"], indirect=True)
def test_a_mysql_server_without_tls_is_refused_if_the_url_asks_for_it(history):
    assert jitlap.sync(db=f"{history.url}?ssl_disabled=true").problems == []
    with pytest.raises(jitlap.HistoryError, match="SSL"):
        jitlap.sync(db=f"{history.url}?ssl_disabled=false")


def test_a_killed_job_has_not_stored_its_login_and_so_asks_for_it_again(user, history):
    with user.fork("profile", *tiny.DENSE, "--set", f"opt.gate={user.folder}/only", "--db", history.url) as process:
        started(user.folder, "only")
        process.kill()
    assert "s3cret" not in next(user.folder.glob(".jitlap/runs/*/plan.json")).read_text()
    assert "--db is not stored. Give it again" in user.jitlap("profile", "--resume").err
