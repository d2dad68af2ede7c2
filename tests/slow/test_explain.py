"""`ab --explain` with a backend that has no profiler."""

import tiny

EXPLAINED = (*tiny.DENSE, "--base", "opt.pause=0.004", "--head", "opt.pause=0.001", "--margin", "40%", "--explain")


def test_strict_counts_a_changed_kernel_also_with_no_profiler(user):
    done = user.jitlap("ab", *EXPLAINED, "--strict", "--head", "opt.tile=4", "--set", "opt.fault=unprofiled")
    assert (done.status, done.comparison()["verdict"], len(done.case["kernels"]["changed"])) == (1, "faster", 1)
    assert "not ranked by time: this backend has no profiler" in done.out
