"""Histories whose script prints a known figure."""

CASE = ("--command", "sh bench.sh", "--metric", "latency=took {} ms", "--expect", "right", "--build", "test -s builds")


def history(user, *states):
    """A state is a latency, a way to fail, or `x` for a commit that does not build."""
    scripts = {"wrong": "echo took 100.00 ms", "crash": "exit 1", "typo": "exit 2"}
    scripts["flaky"] = f"echo >> {user.folder}/runs; echo right, took 1.00 ms; test $(wc -l < {user.folder}/runs) -gt 3"
    return [
        user.commit(
            f"commit {index}",
            {
                "bench.sh": scripts.get(state, f"echo right, took {state}.00 ms"),
                "builds": "" if state == "x" else "yes",
            },
        )
        for index, state in enumerate(states)
    ]


def bisect(user, commits):
    return user.jitlap("bisect", *CASE, "--good", commits[0])
