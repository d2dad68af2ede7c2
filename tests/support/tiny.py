"""The NumPy backend and the stored bundles, which stand in numpy_site/ as a package that a user has installed.

Under tests/fast, tests/slow and tests/services every command finds them. numpy_backend.py lists the backend's options,
and make_bundles.py the workloads.
"""

from pathlib import Path

SITE = Path(__file__).with_name("numpy_site")
DENSE = ("-w", "dense.onnx", "-b", "numpy")


def compiler(**defaults):
    """The compiler's files, for a commit in which these options are on by default."""
    files = {f"numpy_compiler/{path.name}": path.read_text() for path in (SITE / "numpy_compiler").glob("*.py")}
    files["numpy_compiler/__init__.py"] += f"\nDEFAULTS = {defaults!r}\n"
    return files


def breaking(user, fault, when):
    """The flags of a case that meets one of the backend's BREAKDOWNS, in the builder or in the worker."""
    if when != "build":
        return (*DENSE, "--set", f"opt.fault={fault}", "--set", f"opt.when={when}")
    user.write("breaks.py", "from numpy_backend import strike\ndef build(fault): strike(fault); return 'zoo-mlp-fp32'")
    return ("-w", "breaks.py:build", "-b", "numpy", "--set", f"param.fault={fault}")
