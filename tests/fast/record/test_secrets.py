"""Secrets reach no record, file name, report or other machine."""

import json

import pytest

from jitlap.builds import project_files
from jitlap.record import secrets
from jitlap.record.case import Case

SECRET = "s3cr3tV4lue9"
HOLDERS = [
    "bench --api-key={}",
    "bench --token {} --fast",
    "bench --hf_token '{}'",
    'bench --db-password "{}"',
    "OPENAI_API_KEY={} bench",
    "OPENAI_KEY={} bench",
    "TRIES=2 GH_PAT={} bench",
    "bench --api-key \\\n  {} --fast",
    "bench --key={}",
    "bench --auth {}",
    "bench --token ${{TOKEN:-{}}}",
    """bench --config '{{"api_key": "{}"}}'""",
    "curl 'https://lab.example.com/w.bin?sv=1&sig={}'",
    "curl https://lab.example.com/w.bin?X-Amz-Signature={}",
    "curl -H 'Authorization: Bearer {}' localhost",
    "curl -u me:{} localhost",
    "curl https://hooks.example.com/services/{}",
    "git clone https://me:{}@example.com/repository",
]


@pytest.mark.parametrize("holder", HOLDERS)
def test_a_secret_inside_a_value_is_found(holder):
    line = holder.format(SECRET)
    assert SECRET not in (shown := secrets.conceal("command", line)) and shown.startswith(line[:5])
    assert secrets.conceal("command", shown) == shown
    assert SECRET not in secrets.scrub(f"ran {line}", secrets.secret_values({"command": line}))


@pytest.mark.parametrize(
    "line",
    [
        "llama --max-tokens 128 --tokenizer fast --eos-token stop --token 50256",
        "opt --pass-pipeline=canonicalize --pass inline --sort-key=name",
        "bench --token $HF_TOKEN --api-key={env.KEY} --token --verbose",
        "SORT_KEY=name opt --run-pass=Conv2dToImg2Col --cache-key resnet50-v2",
        "docker run -u 1000:1000 image; python -u bench.py:main",
        "curl https://example.com/a?size=large&design=new",
    ],
)
def test_what_only_looks_like_one_stays(line):
    assert secrets.conceal("command", line) == line


@pytest.mark.parametrize("key", ["param.api-key", "param.client_token", "env.secretKey", "env.PGPASS", "param.word"])
def test_a_setting_is_secret_by_its_name_or_by_where_the_command_puts_it(key):
    assert SECRET not in str(
        Case({"workload": "a", "command": "bench --token {word}", key: SECRET}, None).public_settings
    )


def test_a_secret_is_found_as_json_spells_it():
    values = {"DB_PASSWORD": 'pa"ssé1'}
    assert secrets.scrub(json.dumps(values), secrets.secret_values(values)) == '{"DB_PASSWORD": "***"}'


def test_no_file_that_a_job_writes_has_one(user):
    line = f"env | tee env.txt; echo --api-key={SECRET}A | tee {SECRET}A.txt; printf '\\0%s' $HF_TOKEN > raw.txt; pwd"
    line += "; true --token {word}"
    case = ("--command", line, "--set", "artifacts=*.txt", "--set", f"env.SLACK_WEBHOOK=https://example.com/{SECRET}B")
    reports = ("--pass-env", "PWD", "--markdown", "out/a.md", "--html", "out/a.html", "--junit", "out/a.xml")
    done = user.run(
        *case, *reports, "--set", f"param.word={SECRET}D", env={"HF_TOKEN": f"{SECRET}C", "PWD": str(user.folder)}
    )
    user.jitlap("report", "-o", "out/site"), user.jitlap("export", "-o", "out/all.csv")
    written = [path for top in (".jitlap", "out") for path in (user.folder / top).rglob("*") if path.is_file()]
    assert len(done.ok()["artifacts"]) == 3 and SECRET not in done.out + done.err + str(done.json)
    assert [path for path in written if SECRET in str(path) or SECRET.encode() in path.read_bytes()] == []
    assert f"PWD={user.folder}" in user.log(done.ok())


def test_a_series_that_was_stored_with_its_secret_goes_on_without_it(lab):
    for place, shown in enumerate([SECRET, "***"]):
        lab.run(place, lab.case(name=f"bench --token {shown}", settings={"command": f"bench --token {shown}"}))
    (series,) = lab.history("bench").series
    assert (series.case, len(series.points)) == ("bench --token *** iree cpu", 2)


@pytest.mark.needs("git")
@pytest.mark.parametrize("in_git", [True, False])
def test_another_machine_gets_only_the_untracked_files_that_a_case_leads_to(user, in_git):
    used = {
        "bench.sh": "python -m tools.run; cat sizes.csv",
        "tools/__init__.py": "",
        "tools/run.py": "import helper; open(f'data/{name}')",
        "helper.py": "",
        "sizes.csv": "",
        "data/a.bin": "",
    }
    if in_git:
        user.commit("start")
    for name, text in (
        used | dict.fromkeys(["credentials.json", "data/token.txt", "notes.txt", "keys.py"], "")
    ).items():
        user.write(name, text)
    assert set(project_files.gather([Case({"workload": "", "command": "sh bench.sh"}, user.folder)]).files) == set(used)
