"""A strict Messages API on loopback. Its answers are scripted, so they say nothing of accuracy."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread

KEY = "a-key-for-the-loopback-server"

_FIELDS = {"model", "max_tokens", "messages", "system", "tools", "tool_choice", "output_config"}
_REFUSED_IN_SCHEMAS = ("maxLength", "minLength", "minimum", "maximum", "oneOf")


def says(answer, stop="end_turn", **usage):
    text = answer if isinstance(answer, str) else json.dumps(answer)
    return _message([{"type": "text", "text": text}], stop, usage)


def calls(tool, **arguments):
    use = {"type": "tool_use", "id": f"toolu_{tool}", "name": tool, "input": arguments}
    return _message([use], "tool_use", {})


def fails(status):
    return status, {"type": "error", "error": {"type": "api_error", "message": "Not now."}}


HANGS = (None, None)


def _message(content, stop, usage):
    return 200, {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": "claude-sonnet-5-5",
        "content": content,
        "stop_reason": stop,
        "stop_sequence": None,
        "usage": {"input_tokens": 1000, "output_tokens": 100} | usage,
    }


class Anthropic:
    """Gives `replies` in order, and the last one for ever. An invalid request fails the test."""

    def __init__(self, *replies):
        self.replies = list(replies)
        self.requests = []
        self.violations = []
        self.released = Event()

    def __enter__(self):
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.api = self
        Thread(target=self._http.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{self._http.server_port}"
        self.env = {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": url}
        return self

    def __exit__(self, *_):
        self.released.set()
        self._http.shutdown()
        self._http.server_close()
        assert not self.violations


def _violations(request):
    yield from (f"unknown field {name}" for name in request.keys() - _FIELDS)
    if request["max_tokens"] < 1:
        yield "max_tokens is not positive"
    schema = json.dumps(request["output_config"]["format"]["schema"])
    yield from (f"{word} in the schema" for word in _REFUSED_IN_SCHEMAS if f'"{word}":' in schema)
    if request.get("tool_choice", {}).get("type") in ("any", "tool"):
        yield "a tool is forced"
    messages = request["messages"]
    if [m["role"] for m in messages] != ["user", *["assistant", "user"] * (len(messages) // 2)]:
        yield "the roles do not alternate"
    for asked, answered in zip(messages[1::2], messages[2::2], strict=False):
        uses = {block["id"] for block in asked["content"] if block["type"] == "tool_use"}
        blocks = answered["content"] if isinstance(answered["content"], list) else []
        if uses != {block["tool_use_id"] for block in blocks}:
            yield "a tool_use has no tool_result"


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        api = self.server.api
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        api.requests.append(request)
        api.violations += _violations(request)
        if self.path != "/v1/messages" or self.headers["authorization"] != f"Bearer {KEY}":
            api.violations.append("a wrong path or key")
        status, body = api.replies.pop(0) if api.replies[1:] else api.replies[0]
        if status is None:
            api.released.wait()
            return
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(data)))
        self.send_header("retry-after-ms", "1")
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass
