"""The environment that children get. Only what is listed passes, so a stray variable cannot change a result."""

import functools
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from jitlap.host import claims
from jitlap.record import secrets
from jitlap.record.case import Case, group
from jitlap.store.history import address
from jitlap.suite import registry
from jitlap.vcs import git
from jitlap.worker.sources import IMPORT_ROOTS

_PLAIN = """
    PATH HOME USER LOGNAME SHELL LANG LANGUAGE LC_* TZ XDG_CACHE_HOME XDG_CONFIG_HOME XDG_RUNTIME_DIR
    XDG_DATA_HOME XDG_DATA_DIRS XDG_CONFIG_DIRS JITLAP_LOCKS JITLAP_CACHE
    HF_* HUGGINGFACE_* HUGGING_FACE_* TRANSFORMERS_CACHE TRANSFORMERS_OFFLINE TORCH_HOME
    HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY http_proxy https_proxy all_proxy no_proxy
    SSL_CERT_FILE SSL_CERT_DIR REQUESTS_CA_BUNDLE CURL_CA_BUNDLE
""".split()  # noqa: SIM905
_RECORDED = """
    CC CXX LD_LIBRARY_PATH DYLD_LIBRARY_PATH SDKROOT DEVELOPER_DIR OPENBLAS_CORETYPE PYTHONPATH
    *_VISIBLE_DEVICES CUDA_DEVICE_ORDER GPU_DEVICE_ORDINAL ZE_AFFINITY_MASK CUDA_HOME CUDA_PATH ROCM_PATH
    ROCM_HOME HIP_PATH HSA_OVERRIDE_GFX_VERSION OCL_ICD_VENDORS OCL_ICD_FILENAMES OPENCL_VENDOR_PATH POCL_DEVICES
    RUSTICL_ENABLE VK_ICD_FILENAMES VK_DRIVER_FILES VK_ADD_DRIVER_FILES VK_LOADER_DRIVERS_* MESA_VK_DEVICE_SELECT
    CUDA_MPS_PIPE_DIRECTORY TRITON_PTXAS_PATH TRITON_LIBCUDA_PATH
""".split()  # noqa: SIM905
# Those of the libraries under many compilers. Each backend lists its own.
_TUNING = ["OMP_*", "KMP_*", "GOMP_*", "MKL_*", "DNNL_*", "ONEDNN_*", "MALLOC_*", "LD_PRELOAD", "NVIDIA_TF32_OVERRIDE"]
_TUNING += [
    "CUDA_*",
    "CUBLAS*",
    "CUDNN_*",
    "TRITON_*",
    "HIP_*",
    "HSA_*",
    "MIOPEN_*",
    "PYTORCH_*ALLOC_CONF",
    "TORCH_CUDNN_*",
]
_THREAD_COUNTS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
_FIXED = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "PYTHONUNBUFFERED": "1",  # what was printed just before a crash is what explains it
    "PYTHONHASHSEED": "0",  # some compilers order their output by sets
}
_SHORTEST_PASSED_SECRET = 8


@dataclass(frozen=True)
class Environment:
    variables: dict[str, str]
    recorded: dict[str, str]  # the part that can affect a result, as a record may show it
    chosen: dict[str, str]  # the part that the user asked for, without secrets
    plain: dict[str, str]  # the part that a launcher must hand on, and that a command line may show
    secrets: set[str]


def of_case(
    case: Case,
    pass_env: Sequence[str],
    threads: int | None,
    own_python: bool,
    import_roots: Sequence[Path] = (),
    of_place: Mapping[str, str] | None = None,
) -> Environment:
    """`of_place` are those of the case's slot and pack, which only its own settings override."""
    inherited, passed = _matching(_RECORDED), _matching(pass_env)
    of_place = {**(of_place or {}), claims.INSIDE: str(os.getpid())}
    inherited |= {name: value for name, value in of_place.items() if name.endswith(("_DEVICES", "_ORDER"))}
    if "ROCR_VISIBLE_DEVICES" in of_place:  # HIP obeys this one too
        inherited.pop("CUDA_VISIBLE_DEVICES", None)
    if not own_python:  # it would put our packages in front of that interpreter's
        inherited.pop("PYTHONPATH", None)
    elif inherited.get("PYTHONPATH"):  # the child may start in another folder
        inherited["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, inherited["PYTHONPATH"].split(os.pathsep)))
    given = {name: str(value) for name, value in group(case.settings, "env").items()}
    counts = dict.fromkeys(_THREAD_COUNTS, str(threads)) if threads else {}
    # A command or a builder may import any compiler.
    backends = registry.declarations(str(case.settings.get("backend"))).values()
    fixed = _FIXED | {name: value for backend in backends for name, value in backend.fixed_variables.items()}
    # PYTHONDONTWRITEBYTECODE stays behind: code with no bytecode takes more memory to import than code that has some.
    variables = _matching(_PLAIN) | inherited | fixed | counts | passed | of_place | given
    if import_roots:
        variables["PYTHONPATH"] = os.pathsep.join(
            [*map(str, import_roots), *filter(None, [variables.get("PYTHONPATH")])]
        )
        variables[IMPORT_ROOTS] = str(len(import_roots))
        inherited["PYTHONPATH"] = variables["PYTHONPATH"]

    # A passed variable may be a secret under any name, so its value shows only where it is known to be harmless.
    harmless = _matching(_RECORDED) | _tuning()
    unknown = {name: value for name, value in passed.items() if name not in harmless and name not in given}
    hidden = secrets.secret_values(variables) | secrets.secret_values(case.settings)
    hidden |= {
        value for value in unknown.values() if len(value) >= _SHORTEST_PASSED_SECRET and not os.path.exists(value)
    }
    recorded = {
        name: secrets.HIDDEN if name in unknown else secrets.conceal(name, variables[name])
        for name in sorted(inherited | counts | passed | given)
    }
    chosen = {name: value for name, value in (passed | given).items() if not secrets.is_secret(name, value)}
    plain = {name: variables[name] for name in [*recorded, *fixed, *of_place, IMPORT_ROOTS] if name in variables}
    plain = {name: value for name, value in plain.items() if recorded.get(name, value) == value}
    return Environment(variables, recorded, chosen, plain, hidden)


def for_tools() -> dict[str, str]:
    """For git, uv and a build command, which are not timed and may need anything."""
    shell = {name: value for name, value in git.environment().items() if name != address.VARIABLE}  # with its password
    return shell | {"GIT_TERMINAL_PROMPT": "0", "NO_COLOR": "1"}


def with_python(variables: dict[str, str], python: str) -> dict[str, str]:
    """Makes `python` in a shell line mean this interpreter, as activating its environment would."""
    folder = os.path.dirname(python)
    return variables | {"PATH": os.pathsep.join(filter(None, [folder, variables.get("PATH", os.defpath)]))}


def withheld(pass_env: Sequence[str]) -> list[str]:
    """The variables in this shell that would tune a compiler if workers saw them."""
    return sorted(set(_tuning()) - set(_matching([*pass_env, *_RECORDED, "*_VERSION"])))  # as container images set


def _tuning() -> dict[str, str]:
    own = (pattern for backend in registry.backends() for pattern in registry.declared(backend).tuning_variables)
    return _matching([*_TUNING, *own])


def _matching(patterns: Iterable[str]) -> dict[str, str]:
    wanted = _compiled(tuple(patterns))
    return {name: os.environ[name] for name in os.environ if wanted.fullmatch(name)}


@functools.cache
def _compiled(patterns: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(re.escape(pattern).replace(r"\*", ".*") for pattern in patterns))
