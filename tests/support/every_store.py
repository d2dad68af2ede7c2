"""What an artifact store must do alike in a folder and in a bucket. Each tier gives its own fixture `store`."""

from users import User

WRITING = "echo said {name}; seq 30000 > shared.txt; seq {name} 20000 > own.txt"


def elsewhere(user, name="elsewhere"):
    (user.folder / name).mkdir()
    return User(user.folder / name)


def run(user, name, **how):
    return user.run("--command", WRITING.format(name=name), "--set", "artifacts=*.txt", **how)


def files(user, run_id):
    top = user.folder / ".jitlap" / "runs" / run_id
    return {path.relative_to(top): path.read_bytes() for path in top.rglob("[!.]*") if path.is_file()}


class EveryStore:
    def test_a_run_reaches_another_machine_and_gc_leaves_the_kept_one_whole(self, user, store):
        first, second = run(user, 1).json, (done := run(user, 2, env=store.env)).json
        assert done.status == 0, done.err
        assert user.jitlap("sync", env=store.env).json["pushed"] == [first["id"]]

        other = elsewhere(user)
        assert sorted(other.jitlap("sync", env=store.env).json["stored"]) == sorted([first["id"], second["id"]])
        assert other.jitlap("show", first["id"]).json == first  # from the history alone

        freed = other.jitlap(
            "gc", "--db", ".jitlap/history.db", "--max-size", "1B", "--keep", second["id"], env=store.env
        ).json["artifacts"]
        assert (freed["removed"], freed["kept"]) == ([f"runs/{first['id']}"], 1)
        assert 0 < freed["freed_bytes"] < freed["kept_bytes"] < sum(map(len, files(user, second["id"]).values())) / 2
        assert other.jitlap("show", second["id"], env=store.env).json == second
        assert files(other, second["id"]) == files(user, second["id"])
        assert "said 2" in other.log(second["results"][0])
