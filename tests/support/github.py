"""A server on loopback that keeps comments and statuses by the rules in GitHub's documentation."""

import contextlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

BOT = {"login": "github-actions[bot]", "type": "Bot"}
DENIED = 403, {"message": "Resource not accessible by integration"}, {"x-ratelimit-remaining": "900"}


class GitHub:
    """`faults` has what to answer next for a method, each with whether the request takes effect all the same."""

    def __init__(self):
        self.comments, self.statuses, self.requests, self.faults = [], [], [], {}
        self.pull = {"number": 7, "title": "Tidy up", "head": {"sha": "a" * 40, "label": "lab:topic"}}
        self.message, self.url = "Tidy up", None

    def comment(self, body, user=BOT):
        number = len(self.comments) + 1
        self.comments.append({"id": number, "body": body, "user": user, "html_url": f"{self.url}/c/{number}"})
        return self.comments[-1]

    def answer(self, method, target, token, body):
        self.requests.append((method, target))
        if token not in ("Bearer writer", "Bearer reader"):
            return 401, {"message": "Bad credentials"}, {}
        if self.faults.get(method):
            *fault, takes_effect = self.faults[method].pop(0)
            answer = self._act(method, target, body) if takes_effect else None
            return tuple(fault) if fault[0] else answer
        return DENIED if method != "GET" and token == "Bearer reader" else self._act(method, target, body)

    def _act(self, method, target, body):
        url = urlsplit(target)
        path, query = url.path.removeprefix("/api/v3/"), {k: v[0] for k, v in parse_qs(url.query).items()}
        if path == "user":
            return DENIED
        route = f"{method} {path.removeprefix('repos/lab/compiler/')}"
        if len(body.get("body", "")) > 65_536 or len(body.get("description", "")) > 140:
            return 422, {"message": "Validation Failed"}, {}
        if route == "GET issues/7/comments":
            size, page = min(int(query.get("per_page", 30)), 100), int(query.get("page", 1))
            link = {"Link": f'<{self.url}/{path}?per_page={size}&page={page + 1}>; rel="next"'}
            return 200, self.comments[(page - 1) * size : page * size], link if page * size < len(self.comments) else {}
        if route == "POST issues/7/comments":
            return 201, self.comment(body["body"]), {}
        if found := re.fullmatch(r"PATCH issues/comments/(\d+)", route):
            self.comments[int(found[1]) - 1] |= body
            return 200, self.comments[int(found[1]) - 1], {}
        if (found := re.fullmatch(r"POST statuses/([0-9a-f]{40})", route)) and body["state"] in (
            "success",
            "failure",
            "error",
        ):
            self.statuses.append(body | {"sha": found[1]})
            return 201, body, {}
        if route == "GET pulls":
            return 200, [self.pull] * (query["head"] == self.pull["head"]["label"]), {}
        if route.startswith("GET git/commits/"):
            return 200, {"message": self.message}, {}
        return (200, self.pull, {}) if route == "GET pulls/7" else (404, {"message": "Not Found"}, {})


@contextlib.contextmanager
def serving():
    github = GitHub()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            sent = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
            status, body, headers = github.answer(self.command, self.path, self.headers["Authorization"], sent)
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        do_POST = do_PATCH = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        github.url = f"http://127.0.0.1:{server.server_port}/api/v3"
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}).start()
        try:
            yield github
        finally:
            server.shutdown()


def actions(folder, github=None, event=None, name="pull_request", **more):
    """The variables of a step."""
    (folder / "event.json").write_text(json.dumps(event or {}))
    told = {"GITHUB_ACTIONS": "true", "GITHUB_EVENT_NAME": name, "GITHUB_EVENT_PATH": str(folder / "event.json")}
    told |= {"GITHUB_REPOSITORY": "lab/compiler", "GITHUB_STEP_SUMMARY": str(folder / "summary.md")}
    reach = {"GITHUB_API_URL": github.url, "GITHUB_TOKEN": "writer", "NO_PROXY": "127.0.0.1"} if github else {}
    return told | {"GITHUB_RUN_ID": "5"} | reach | more


def pull_event(commit="a" * 40, home="lab/compiler", title="Tidy up", branch="topic"):
    head, base = {"sha": commit, "ref": branch, "repo": {"full_name": home}}, {"ref": "main"}
    return {"pull_request": {"number": 7, "title": title, "head": head, "base": base}}
