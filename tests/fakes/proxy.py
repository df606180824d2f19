"""An HTTP and CONNECT proxy that reaches nothing but 127.0.0.1.

A name under `.test` stands for loopback, and no name is ever looked up. So a request for
`http://model.test:PORT` can only succeed by way of this proxy.
"""

import base64
import contextlib
import socket
import socketserver
import threading
from urllib.parse import urlsplit


class FakeProxy:
    """`seen` holds (method, "host:port") for each connection. `login` is "user:password"."""

    def __init__(self, login=None, tls=None):
        self.login, self.seen = login, []
        outer = self

        class Handler(socketserver.StreamRequestHandler):
            disable_nagle_algorithm = True

            def handle(self):
                with contextlib.suppress(OSError, ValueError):
                    outer._serve(self.rfile, self.connection)

        self._server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)
        self._server.daemon_threads = True
        if tls:
            self._server.socket = tls.wrap_socket(
                self._server.socket, server_side=True, do_handshake_on_connect=False
            )
        self.port = self._server.server_address[1]
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._server.shutdown()
        self._server.server_close()

    def _serve(self, reader, client):
        method, target, version = reader.readline().decode("latin-1").split()
        headers = {}
        while line := reader.readline().decode("latin-1").strip():
            name, _, value = line.partition(":")
            headers[name.lower()] = value.strip()
        address = urlsplit(f"//{target}" if method == "CONNECT" else target)
        host, port = address.hostname or "", address.port
        self.seen.append((method, f"{host}:{port}"))
        given = headers.pop("proxy-authorization", None)
        if self.login and given != "Basic " + base64.b64encode(self.login.encode()).decode():
            return _refuse(reader, client, headers, "407 Proxy Authentication Required")
        if not port or not (host in ("127.0.0.1", "localhost") or host.endswith(".test")):
            return _refuse(reader, client, headers, "403 Forbidden")
        try:
            server = socket.create_connection(("127.0.0.1", port))
        except OSError:
            return _refuse(reader, client, headers, "502 Bad Gateway")
        with server:
            if method == "CONNECT":
                client.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
                threading.Thread(target=_pump, args=(reader.read1, server), daemon=True).start()
                return _pump(server.recv, client)
            path = address._replace(scheme="", netloc="").geturl() or "/"
            lines = [
                f"{name}: {value}" for name, value in (headers | {"connection": "close"}).items()
            ]
            head = "\r\n".join([f"{method} {path} {version}", *lines, "", ""]).encode("latin-1")
            server.sendall(head + reader.read(int(headers.get("content-length", 0))))
            with server.makefile("rb") as reply:
                # One request for each connection, so that `seen` misses none.
                client.sendall(reply.readline() + b"Connection: close\r\n" + reply.read())
            return None


def _refuse(reader, client, headers, status):
    reader.read(int(headers.get("content-length", 0)))  # closing on unread bytes sends a reset
    client.sendall(f"HTTP/1.1 {status}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n".encode())


def _pump(read, sink):
    with contextlib.suppress(OSError, ValueError):
        while chunk := read(65536):
            sink.sendall(chunk)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)
