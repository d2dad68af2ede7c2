"""Runs' files in S3, Google Cloud Storage and Azure Blob servers on loopback."""

from types import SimpleNamespace

import pytest
from buckets import S3, SECRET, Azure, Gcs
from every_store import EveryStore, run


@pytest.fixture(params=["s3", "gs", "az"])
def store(request, server):
    own = server({"s3": S3, "gs": Gcs, "az": Azure}[request.param])
    return SimpleNamespace(url=(url := own.new()), env=own.env | {"JITLAP_ARTIFACTS": url})


class TestInABucket(EveryStore):
    pass


def test_a_bucket_that_is_not_there_costs_no_result_and_is_not_made(user, store):
    done = run(user, 1, env=store.env | {"JITLAP_ARTIFACTS": store.url.replace("bucket", "absent")})
    assert (done.status, done.result()["status"]) == (3, "ok")
    assert "jitlap sync" in done.json["artifacts_error"]
    assert SECRET not in done.err
    assert user.jitlap("sync", env=store.env).json["pushed"] == [done.json["id"]]
