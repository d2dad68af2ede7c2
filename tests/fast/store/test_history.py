"""The history in SQLite, and the options of a server's URL."""

import ssl

import every_database
import pytest

from jitlap.store.history import mysql_tls


class TestInSqlite(every_database.EveryDatabase):
    pass


@pytest.mark.parametrize(
    ("options", "checks"),
    [
        ({"ssl_capath": "."}, (True, True)),
        ({"ssl_capath": ".", "ssl_verify_cert": "true", "ssl_verify_identity": "true"}, (True, True)),
        ({"ssl_verify_identity": "True", "ssl_disabled": "false"}, (True, True)),
        ({"ssl_capath": ".", "ssl_verify_identity": "false"}, (True, False)),
        ({"ssl_disabled": "false"}, (False, False)),
    ],
)
def test_mysqls_tls_options_mean_what_they_say(options, checks):
    context = mysql_tls.arguments(options)["ssl"]
    assert (context.verify_mode == ssl.CERT_REQUIRED, context.check_hostname) == checks
