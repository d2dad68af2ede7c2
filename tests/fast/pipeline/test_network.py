"""A cluster's address."""

import pytest

import jitlap
from jitlap.pipeline.cluster.network import endpoint


def test_beyond_loopback_tls_is_required_before_any_connection():
    with pytest.raises(jitlap.InputError, match="needs mutual TLS"):
        endpoint("tcp://lab.invalid:8786", None, "--cluster")
