"""Keeps secrets out of records and logs."""

import re
from collections.abc import Iterable, Mapping

HIDDEN = "***"

_SECRET_NAME = re.compile(
    r"(TOKEN|SECRETS?|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|APIKEY|CONNECTION_STRING)(?![A-Z])"
    r"|(^|[_.-])(KEY|PASS|PWD|PAT|AUTH|AUTHORIZATION|COOKIE|DSN)($|[_.-])",
    re.IGNORECASE,
)
_URL_LOGIN = re.compile(r"(?<=://)[^/\s]+(?=@)")
_SHORTEST = 4  # hiding a value such as "1" wherever it stands would ruin a log and protect nothing
_SHORTEST_LINE = 16  # of a secret with many lines, such as a private key


def is_secret(name: str, value: object) -> bool:
    """Whether a variable's or a setting's name marks its value as secret."""
    if not isinstance(value, str):
        return False
    if name.startswith(("param.", "opt.")):  # in these, words like "token" and "key" usually belong to the model
        return re.search(r"secret|password|(api|access|auth|hf)_?(key|token)|\.token$", name.lower()) is not None
    return _SECRET_NAME.search(name) is not None and not (len(value) < _SHORTEST and value.isdigit())


def conceal(name: str, value: str) -> str:
    """The value as a record may show it."""
    return HIDDEN if is_secret(name, value) else _URL_LOGIN.sub(HIDDEN, value)


def secret_values(variables: Mapping[str, object]) -> set[str]:
    """The secrets among these values, and the logins inside the URLs among them."""
    found = set()
    for name, value in variables.items():
        if is_secret(name, value):
            found |= {str(value), *(line for line in str(value).splitlines() if len(line) >= _SHORTEST_LINE)}
        for login in _URL_LOGIN.findall(str(value)):
            found |= {login, login.partition(":")[2]}
    return {secret for secret in found if len(secret) >= _SHORTEST and secret.lower() not in ("true", "false")}


def scrub(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, HIDDEN)
    return text
