"""A loopback GitHub with one pull request. It checks each request against GitHub's own OpenAPI description."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from jsonschema import Draft4Validator

DESCRIPTION = Path(__file__).parents[2] / ".tools/github/api.github.com.json"
TOKEN = "dummy-token-for-the-loopback-server"
BOT = {"login": "github-actions[bot]", "type": "Bot"}
FORBIDDEN = (403, {"message": "Resource not accessible by integration"}, {})
PAGE_SIZE = 3  # GitHub may give fewer than were asked for.


class GitHub:
    def __init__(self, description, project):
        self.description, self.project = description, project
        self.user, self.read_only, self.head_repository = BOT, False, "acme/shop"
        self.inline, self.timeline, self.reviews = [], [], []
        self.operations, self.invalid = [], []
        self.failures = {}
        """For an operation's id, the replies to give before it works."""
        self.lose_reply_to = None
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.github = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self._root = f"{self.url}/repos/acme/shop"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    @property
    def writes(self):
        return [name for name in self.operations if "create" in name or "update" in name]

    def pull(self):
        base, head = (self.project.git("rev-parse", f"origin/{name}") for name in ("main", "topic"))
        return {
            "number": 7,
            "state": "open",
            "url": f"{self._root}/pulls/7",
            "issue_url": f"{self._root}/issues/7",
            "base": {"sha": base, "repo": {"full_name": "acme/shop"}},
            "head": {"sha": head, "repo": {"full_name": self.head_repository}},
        }

    def comment(self, kind, user, **fields):
        comments = self.inline if kind == "pulls" else self.timeline
        number = len(comments)
        comments.append({"id": number, "url": f"{self._root}/{kind}/comments/{number}", "user": user, **fields})
        return comments[-1]

    def answer(self, method, address, headers, body):
        path, query = urlsplit(address).path, dict(parse_qsl(urlsplit(address).query))
        name = self._validate(method, path, query, body)
        self.operations.append(name)
        if headers["Authorization"].split()[-1] != TOKEN:
            return 401, {"message": "Bad credentials"}, {}
        if self.failures.get(name):
            return self.failures[name].pop(0)
        if method != "GET" and self.read_only:
            return FORBIDDEN
        status, value, more = self._operate(name, path, body)
        if name == self.lose_reply_to:
            self.lose_reply_to = None
            return 502, {"message": "Server Error"}, {}
        if isinstance(value, list):
            page = int(query.get("page", 1))
            if len(value) > page * PAGE_SIZE:
                more = {"Link": f'<{self.url}{path}?page={page + 1}>; rel="next"'}
            value = value[(page - 1) * PAGE_SIZE : page * PAGE_SIZE]
        return status, value, more

    def _operate(self, name, path, body):
        match name:
            case "users/get-authenticated":
                return FORBIDDEN if self.user is BOT else (200, self.user, {})
            case "repos/list-pull-requests-associated-with-commit":
                is_pushed = self.pull()["head"]["sha"] in path
                return (200, [self.pull()], {}) if is_pushed else (422, {"message": "No commit found for SHA"}, {})
            case "pulls/get":
                return (200, self.pull(), {}) if path.endswith("/7") else (404, {"message": "Not Found"}, {})
            case "pulls/list-files":
                return 200, [{"filename": file, "patch": patch} for file, patch in self._patches().items()], {}
            case "pulls/list-review-comments":
                return 200, self.inline, {}
            case "issues/list-comments":
                return 200, self.timeline, {}
            case "issues/create-comment":
                return 201, self.comment("issues", self.user, **body), {}
            case "issues/update-comment" | "pulls/update-review-comment":
                comment = (self.inline if "/pulls/" in path else self.timeline)[int(path.rpartition("/")[2])]
                comment.update(body)
                return 200, comment, {}
            case "pulls/create-review":
                if body["commit_id"] != self.pull()["head"]["sha"] or not all(map(self._is_in_diff, body["comments"])):
                    self.invalid.append(f"outside the diff: {body}")
                    return 422, {"message": "Unprocessable Entity"}, {}
                self.reviews.append(body)
                for comment in body["comments"]:
                    self.comment("pulls", self.user, **{"start_line": None} | comment)
                return 200, {"id": len(self.reviews)}, {}
        self.invalid.append(f"not served: {name} {path}")
        return 404, {"message": "Not Found"}, {}

    def _patches(self):
        files = self.project.git("diff", "--name-only", "origin/main...origin/topic").splitlines()
        return {file: self.project.git("diff", "origin/main...origin/topic", "--", file) for file in files}

    def _is_in_diff(self, comment):
        hunks = re.findall(r"(?m)^@@ \S+ \+(\d+),?(\d*)", self._patches().get(comment["path"], ""))
        first, last = comment.get("start_line", comment["line"]), comment["line"]
        is_ordered = first < last or "start_line" not in comment
        return is_ordered and any(int(start) <= first and last < int(start) + int(size or 1) for start, size in hunks)

    def _validate(self, method, path, query, body):
        """Return the id of the operation, and note whatever its description does not allow."""
        templates = [
            template
            for template, methods in self.description["paths"].items()
            if method.lower() in methods and re.fullmatch(re.sub(r"\{[^}]+\}", "[^/]+", template), path)
        ]
        if not templates:
            return None
        operation = self.description["paths"][min(templates, key=lambda template: template.count("{"))][method.lower()]
        shared = self.description["components"]["parameters"]
        parameters = [
            shared.get(given.get("$ref", "").rpartition("/")[2], given) for given in operation.get("parameters", ())
        ]
        self.invalid += (f"unknown parameter {name}" for name in query.keys() - {given["name"] for given in parameters})
        if method != "GET":
            schema = _closed(operation["requestBody"]["content"]["application/json"]["schema"])
            self.invalid += (error.message for error in Draft4Validator(schema).iter_errors(body))
            texts = [part.get("body", "") for part in (body, *body.get("comments", ()))]
            self.invalid += ("a body is too long" for text in texts if len(text) > 65_536)
        return operation["operationId"]


def _closed(schema):
    """The description allows any further field, which would let a misspelt one through."""
    if "items" in schema:
        return schema | {"items": _closed(schema["items"])}
    fields = {name: _closed(field) for name, field in schema.get("properties", {}).items()}
    return schema | {"properties": fields, "additionalProperties": False}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        data = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, value, headers = self.server.github.answer(
            self.command, self.path, self.headers, json.loads(data or "{}")
        )
        reply = json.dumps(value).encode()
        self.send_response(status)
        for name, content in {"Content-Type": "application/json", "Content-Length": len(reply), **headers}.items():
            self.send_header(name, str(content))
        self.end_headers()
        self.wfile.write(reply)

    do_POST = do_PATCH = do_GET

    def log_message(self, *arguments):
        pass
