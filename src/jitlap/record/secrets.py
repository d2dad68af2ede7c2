"""Keeps secrets out of records and logs.

These count: a variable or a setting with a name like `*_TOKEN`, `*_KEY`, `*PASSWORD*` or `*WEBHOOK*`; what follows a
flag like `--api-key`, or an `Authorization` header; after a vaguer name such as `--key`, a value that mixes twelve or
more letters and digits in a row; in a URL, the login, a query's signature or token, and the path of a webhook.
"""

import json
import re
from collections.abc import Iterable, Mapping
from urllib.parse import unquote

HIDDEN = "***"

_SECRET_NAME = re.compile(
    r"(TOKEN|SECRETS?|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|APIKEY|CONNECTION_STRING|WEBHOOKS?|(PG|SSH)PASS)(?![A-Z])"
    r"|(^|[_.-])(KEY|PASS|PAT|AUTH|AUTHORIZATION|COOKIE|DSN|SAS)($|[_.-])|[_-]PWD$",
    re.IGNORECASE,
)
# In a command or a param, words like "token", "key" and "pass" often belong to the model or the compiler.
_OF_A_MODEL = "eos|bos|eot|pad|unk|sep|cls|mask|max|new|num|first|last|next|per|start|stop|end"
_SECRET_WORD = (
    rf"(?![\w.-]*(?<![a-z])(?:{_OF_A_MODEL})[_-]?token)[\w.-]{{0,60}}?"
    r"(?:token|secret|passw(?:or)?d|passphrase|credentials?|webhook(?:[_-]?url)?"
    r"|(?:api|access|account|app|auth|client|hf|license|private|secret|wandb)[_-]?key)"
)
_VALUE = r"""(?![-$\{*]|\d{1,7}\b|true\b|false\b)(?:(?<=')[^']+|(?<=")[^"]+|[^\s'";|&)]+)"""
_GAP = r"(?:=|(?:[ \t]|\\\n)++)"
# These words may name anything, so they mark only a value that looks drawn at random.
_VAGUE_WORD = r"[\w.-]{0,60}?(?:key|token|(?<![a-z])(?:auth|pat)|_pass)"
_RANDOM = r"""(?=[^\s'"]{0,40}?(?=[a-z]{0,40}\d)(?=\d{0,40}[a-z])[a-z\d]{12})"""
_PLACEHOLDER = re.compile(r"\{(?:param\.)?([\w.-]+)\}")
# The one group of each is the secret.
_INSIDE = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"://([^/\s]+)@",
        r"[?&;](?:[\w.-]{0,30}[_-])?(?:sig|signature|token|key|apikey|secret|password|credential|auth)=([^&\s'\";#]+)",
        r"://(?:hooks\.[\w.-]+|[\w.-]+(?:/api)?/webhook\w*)/([^\s'\"]+)",
        rf"(?<![\w-])--?{_SECRET_WORD}{_GAP}['\"]?({_VALUE})",
        rf"(?<![\w.-])(?:-{_VAGUE_WORD}{_GAP}|{_VAGUE_WORD}=)['\"]?{_RANDOM}({_VALUE})",
        rf"['\"]{_SECRET_WORD}\\?['\"]: *\\?['\"](?![$\{{])([^'\"\\]+)",
        rf"\$\{{{_SECRET_WORD}:?[-=]([^$\}}]+)\}}",
        rf"(?<![\w.-]){_SECRET_WORD}=['\"]?({_VALUE})",
        rf"(?:authorization: *(?:bearer |basic |token )?|(?:api-key|-token|cookie): *)(?!bearer |basic )({_VALUE})",
        r"\bcurl\b[^|;&\n]*? (?:-u|--user) ['\"]?[\w.@-]+:(?![$\{])([^\s'\"]+)",
    )
]
_MAY_HOLD_ONE = re.compile(r"://|token|secret|pass|credential|webhook|key|pat=|auth|cookie|curl|sig", re.IGNORECASE)
_SHORTEST = 4  # hiding a value such as "1" wherever it stands would ruin a log and protect nothing
_SHORTEST_UNIQUE = 8
_SHORTEST_LINE = 16  # of a secret with many lines, such as a private key


def is_secret(name: str, value: object) -> bool:
    """Whether a variable's or a setting's name marks its value as secret."""
    if not isinstance(value, str):
        return False
    if re.fullmatch(_VAGUE_WORD, name, re.IGNORECASE) and re.match(_RANDOM, value, re.IGNORECASE):
        return True
    if name.startswith(("param.", "opt.")):
        return bool(re.search(r"secret|password|webhook|(api|access|auth|hf)[_-]?(key|token)|\.token$", name.lower()))
    return _SECRET_NAME.search(name) is not None and not (len(value) < _SHORTEST and value.isdigit())


def conceal(name: str, value: str) -> str:
    """The value as a record may show it."""
    if is_secret(name, value):
        return HIDDEN
    hidden = long_secrets({name: value})
    for pattern in _likely(value):
        value = pattern.sub(lambda m: m.string[m.start() : m.start(1)] + HIDDEN + m.string[m.end(1) : m.end()], value)
    return scrub(value, hidden)


def secret_values(variables: Mapping[str, object]) -> set[str]:
    """The secrets among these values, and those inside them, as in a URL or among a command's flags."""
    secrets = set()
    for name, value in variables.items():
        if is_secret(name, value):
            secrets |= {str(value), *(line for line in str(value).splitlines() if len(line) >= _SHORTEST_LINE)}
        text = _PLACEHOLDER.sub(lambda m: str(variables.get(f"param.{m[1]}", variables.get(m[1], m[0]))), str(value))
        for secret in (secret for pattern in _likely(text) for secret in pattern.findall(text)):
            secrets |= {secret, secret.partition(":")[2], unquote(secret)}
    secrets |= {json.dumps(secret)[1:-1] for secret in secrets}
    return {secret for secret in secrets if len(secret) >= _SHORTEST and secret.lower() not in ("true", "false")}


def long_secrets(variables: Mapping[str, object]) -> set[str]:
    """Those that cannot stand elsewhere in a case's settings by chance."""
    return {secret for secret in secret_values(variables) if len(secret) >= _SHORTEST_UNIQUE}


def _likely(value: str) -> list[re.Pattern[str]]:
    return _INSIDE if _MAY_HOLD_ONE.search(value) else []


def scrub(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, HIDDEN)
    return text
