"""The TLS options of a MySQL URL. SQLAlchemy would hand PyMySQL `false` as a text, which is true."""

import ssl
from collections.abc import Mapping
from typing import Any

from jitlap.errors import InputError
from jitlap.worker.errors import suggest

_FLAGS = ("ssl", "ssl_disabled", "ssl_verify_cert", "ssl_verify_identity", "ssl_check_hostname")
_TEXTS = ("ssl_ca", "ssl_capath", "ssl_cert", "ssl_key", "ssl_key_password", "ssl_cipher")
_TRUTHS = dict.fromkeys(("true", "1", "yes", "on"), True) | dict.fromkeys(("false", "0", "no", "off"), False)


def arguments(options: Mapping[str, str]) -> dict[str, Any]:
    """For PyMySQL. With an authority, the certificate and the host's name are checked unless the URL says not to."""
    for name, value in options.items():
        if name not in (*_FLAGS, *_TEXTS):
            raise InputError(f"the history's URL has the unknown option {name!r}. {suggest(name, (*_FLAGS, *_TEXTS))}")
        if name in _FLAGS and value.lower() not in _TRUTHS:
            raise InputError(f"in the history's URL, {name} takes true or false. Correct it")
    flags = {name: _TRUTHS[options[name].lower()] for name in _FLAGS if name in options}
    if flags.get("ssl_disabled") or not flags.get("ssl", True):
        return {"ssl_disabled": True}
    if not options:
        return {}
    checks_chain = flags.get("ssl_verify_cert", "ssl_ca" in options or "ssl_capath" in options)
    context = ssl.create_default_context(cafile=options.get("ssl_ca"), capath=options.get("ssl_capath"))
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # which the certificates that MySQL makes for itself fail
    context.check_hostname = flags.get("ssl_verify_identity", flags.get("ssl_check_hostname", checks_chain))
    context.verify_mode = ssl.CERT_REQUIRED if checks_chain or context.check_hostname else ssl.CERT_NONE
    if "ssl_cert" in options:
        context.load_cert_chain(options["ssl_cert"], options.get("ssl_key"), options.get("ssl_key_password", ""))
    if "ssl_cipher" in options:
        context.set_ciphers(options["ssl_cipher"])
    return {"ssl": context}
