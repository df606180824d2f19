"""The HTTP server under every fake."""

import json
import threading
import traceback
from contextlib import closing
from dataclasses import dataclass, field
from email.message import Message
from http.client import HTTPConnection, HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Request:
    method: str
    path: str  # still percent-encoded
    query: dict
    headers: Message
    body: bytes

    def json(self):
        return json.loads(self.body)


@dataclass
class Response:
    """A `body` that is not bytes is sent as JSON. Status 0 drops the connection with no reply."""

    status: int = 200
    body: object = None
    headers: dict = field(default_factory=dict)


def call(method, url, body=None, headers=None):
    """A request from a fake to the bot. Status 0 means that there was no reply."""
    address = urlsplit(url)
    with closing(HTTPConnection(address.netloc, timeout=30)) as connection:
        try:
            connection.request(method, url.partition(address.netloc)[2], body, headers or {})
            found = connection.getresponse()
            return Response(found.status, found.read(), dict(found.headers))
        except (OSError, HTTPException):
            return Response(0, b"")


class Server:
    """Subclass it and write `respond`. Use it as a context manager; `tls` is a server context."""

    def __init__(self, tls=None):
        self.requests = []
        self.crashes = []
        outer = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def serve(self):
                outer._serve(self)

            do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = serve

            def log_message(self, *args):
                pass

        class Listener(ThreadingHTTPServer):
            request_queue_size = 128

            def handle_error(self, request, address):
                pass  # clients are killed on purpose

        self._server = Listener(("127.0.0.1", 0), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(
                self._server.socket, server_side=True, do_handshake_on_connect=False
            )
        self.port = self._server.server_address[1]
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"

    def respond(self, request):
        raise NotImplementedError

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._server.shutdown()
        self._server.server_close()
        assert not self.crashes, self.crashes[0]

    def _serve(self, handler):
        address = urlsplit(handler.path)
        length = int(handler.headers.get("Content-Length", 0))
        body = handler.rfile.read(length)
        if len(body) < length:
            handler.close_connection = True
            return
        request = Request(
            handler.command, address.path, dict(parse_qsl(address.query)), handler.headers, body
        )
        self.requests.append(request)
        try:
            response = self.respond(request)
        except Exception:
            self.crashes.append(traceback.format_exc())
            response = Response(500, {"message": "the fake crashed"})
        if not response.status:
            handler.close_connection = True
            return
        raw = isinstance(response.body, bytes)
        content = response.body if raw else json.dumps(response.body).encode()
        headers = {"Content-Type": "text/plain" if raw else "application/json", **response.headers}
        handler.send_response(response.status)
        for name, value in {**headers, "Content-Length": len(content)}.items():
            handler.send_header(name, str(value))
        handler.end_headers()
        handler.wfile.write(content)
