"""S3, Google Cloud Storage and Azure Blob servers on loopback. `env` points a client there, with a dummy login."""

import base64
import itertools
import json
import os
import socket
import subprocess
import sys

from servers import Server, program

SECRET = base64.b64encode(b"not a real key").decode()

_NAMES = (f"bucket{number}" for number in itertools.count())


class Bucket(Server):
    user = None

    def prepare(self):
        self.endpoint = f"http://127.0.0.1:{self.port}"

    def knock(self):
        socket.create_connection(("127.0.0.1", self.port)).close()

    def client(self, code):
        """Runs Python with `fs` as the server's file system."""
        start = f"import fsspec; fs = fsspec.filesystem({self.scheme!r})"
        return subprocess.check_output([sys.executable, "-c", f"{start}\n{code}"], env=os.environ | self.env, text=True)

    def new(self):
        self.client(f"fs.mkdir({(name := next(_NAMES))!r})")
        return f"{self.scheme}://{name}/lab/jitlap"


class S3(Bucket):
    scheme = "s3"

    def command(self):
        return [program("moto_server"), "-H", "127.0.0.1", "-p", str(self.port)]

    @property
    def env(self):
        login = {"key": "lab", "secret": SECRET, "client_kwargs": {"region_name": "eu-west-1"}}
        return {"FSSPEC_S3": json.dumps({"endpoint_url": self.endpoint, **login}), "no_proxy": "127.0.0.1"}


class Gcs(Bucket):
    scheme = "gs"

    def command(self):
        return [program("gcp-storage-emulator"), "start", "-H", "127.0.0.1", "--port", str(self.port), "--in-memory"]

    @property
    def env(self):
        return {
            "STORAGE_EMULATOR_HOST": self.endpoint,
            "FSSPEC_GS_TOKEN": "anon",
            "FSSPEC_GCS_TOKEN": "anon",
            "no_proxy": "127.0.0.1",
        }


class Azure(Bucket):
    scheme = "az"

    def command(self):
        options = ["--disableTelemetry", "--inMemoryPersistence", "--skipApiVersionCheck", "--silent"]
        place = ["--blobHost", "127.0.0.1", "--blobPort", str(self.port)]
        return ["env", f"AZURITE_ACCOUNTS=lab:{SECRET}", program("azurite-blob"), *place, *options]

    @property
    def env(self):
        login = f"DefaultEndpointsProtocol=http;AccountName=lab;AccountKey={SECRET};BlobEndpoint={self.endpoint}/lab"
        return {"AZURE_STORAGE_CONNECTION_STRING": login, "no_proxy": "127.0.0.1"}
