"""GitHub's API for the comments of one pull request, on loopback."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import parse_qsl, urlsplit

TOKEN = "a-token-for-the-loopback-server"
REPOSITORY = "example/warehouse"
NUMBER = 12
BOT = {"id": 1, "login": "github-actions[bot]", "type": "Bot"}
PERSON = {"id": 2, "login": "someone", "type": "User"}

_ISSUES = f"/repos/{REPOSITORY}/issues"
_FORBIDDEN = 403, {"message": "Resource not accessible by integration"}


class GitHub:
    def __init__(self):
        self.comments = []
        self.user = BOT
        self.read_only = False
        self.down = False

    def __enter__(self):
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.api = self
        Thread(target=self._http.serve_forever, args=[0.01], daemon=True).start()
        self.env = {
            "GITHUB_API_URL": f"http://127.0.0.1:{self._http.server_port}",
            "GITHUB_REPOSITORY": REPOSITORY,
            "GITHUB_TOKEN": TOKEN,
        }
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()

    def add(self, body, user):
        self.comments.append({"id": 500 + len(self.comments), "body": body, "user": user})
        return self.comments[-1]

    def answer(self, method, path, query, body):
        if self.down:
            return 502, {"message": "Server Error"}
        if (method, path) == ("GET", "/user"):
            return _FORBIDDEN if self.user is BOT else (200, self.user)
        if (method, path) == ("GET", f"{_ISSUES}/{NUMBER}/comments"):
            size, page = min(int(query.get("per_page", 30)), 100), int(query.get("page", 1))
            return 200, self.comments[(page - 1) * size : page * size]
        if self.read_only:
            return _FORBIDDEN
        if set(body) != {"body"} or not 0 < len(body["body"]) <= 65_536:
            return 422, {"message": "Validation Failed"}
        if (method, path) == ("POST", f"{_ISSUES}/{NUMBER}/comments"):
            return 201, self.add(body["body"], self.user)
        for comment in self.comments:
            if (method, path) == ("PATCH", f"{_ISSUES}/comments/{comment['id']}"):
                comment.update(body)
                return 200, comment
        return 404, {"message": "Not Found"}


class _Handler(BaseHTTPRequestHandler):
    def respond(self):
        url = urlsplit(self.path)
        body = json.loads(self.rfile.read(int(self.headers["content-length"] or 0)) or "{}")
        status, answer = 401, {"message": "Bad credentials"}
        if self.headers["authorization"] == f"Bearer {TOKEN}":
            query = dict(parse_qsl(url.query))
            status, answer = self.server.api.answer(self.command, url.path, query, body)
        data = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_PATCH = respond

    def log_message(self, *_):
        pass
