"""A hub on loopback, whose model gets a new revision."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

OLD, NEW = "a" * 40, "b" * 40


@pytest.fixture
def hub(user):
    import transformers

    for commit, layers in ((OLD, 1), (NEW, 2)):
        sizes = {"vocab_size": 50, "hidden_size": 8, "num_attention_heads": 2, "intermediate_size": 8}
        config = transformers.BertConfig(**sizes, num_hidden_layers=layers)
        transformers.BertModel(config).save_pretrained(user.folder / commit)

    class Hub(BaseHTTPRequestHandler):
        main = OLD

        def do_GET(self):
            revision, _, name = self.path.partition("/resolve/")[2].partition("/")
            commit = Hub.main if revision == "main" else revision
            data = path.read_bytes() if (path := user.folder / commit / name).is_file() else b""
            self.send_response(200 if data else 404)
            headers = {"X-Repo-Commit": commit, "ETag": hashlib.sha1(data).hexdigest(), "Content-Length": len(data)}
            for header in (headers | ({} if data else {"X-Error-Code": "EntryNotFound"})).items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(data if self.command == "GET" else b"")

        do_HEAD = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        Hub.variables = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(user.folder / "hf")}
        Hub.variables |= {"JITLAP_CACHE": str(user.folder / "cache"), "NO_PROXY": "127.0.0.1"}
        yield Hub
        server.shutdown()


def test_a_revision_is_recorded_renewed_by_clearing_the_cache_and_can_be_pinned(user, hub):
    def revision(name="lab/net"):
        return user.run("-w", f"hf:{name}", env=hub.variables).ok()["revisions"]["lab/net"]

    assert revision() == OLD
    hub.main = NEW
    user.jitlap("cache", "--clear", env=hub.variables)
    assert (revision(), revision(f"lab/net@{OLD}")) == (NEW, OLD)
