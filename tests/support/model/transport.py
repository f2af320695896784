"""Just enough HTTP/1.1 on loopback: a thread per connection, keep-alive and chunked events."""

import json
import socket
import threading
import time
from contextlib import suppress
from http.client import responses

from tests.support.model.request import Request


class Connection:
    def __init__(self, peer):
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._peer = peer

    def requests(self):
        """Yields (method, target, request) until the connection ends."""
        with self._peer.makefile("rb") as reader:
            while line := reader.readline():
                method, target, _ = line.decode("latin-1").split()
                headers = {}
                while header := reader.readline().strip():
                    name, _, value = header.decode("latin-1").partition(":")
                    headers[name.lower()] = value.strip()
                length = int(headers.get("content-length", 0))
                raw = reader.read(length)
                if len(raw) < length:
                    return
                yield method, target, Request(raw, headers, time.perf_counter())
                if headers.get("connection", "").lower() == "close":
                    return

    def send(self, status, payload, headers=None):
        """Sends a whole response. `payload` is bytes, or a value to encode as JSON."""
        data = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
        headers = {"content-type": "application/json", "content-length": len(data), **(headers or {})}
        self._peer.sendall(_head(status, headers) + data)

    def begin_stream(self, events):
        headers = {"content-type": "text/event-stream; charset=utf-8", "transfer-encoding": "chunked"}
        self._peer.sendall(_head(200, headers) + _chunks(events))

    def stream(self, events, end=True):
        self._peer.sendall(_chunks(events) + (b"0\r\n\r\n" if end else b""))

    def hang_up(self):
        self._peer.shutdown(socket.SHUT_RDWR)

    def client_left(self):
        try:
            return not self._peer.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
        except BlockingIOError:
            return False
        except OSError:
            return True


class Listener:
    """Calls `handle(connection, method, target, request)` for each request."""

    def __init__(self, handle, tls=None):
        self._handle = handle
        self._tls = tls
        self._socket = socket.create_server(("127.0.0.1", 0), backlog=512)
        self._peers = set()
        self._closed = False
        self.address = self._socket.getsockname()
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def close(self):
        if self._closed:
            return
        self._closed = True
        # Connecting is the one way to wake `accept` that works on both Linux and macOS.
        with suppress(OSError):
            socket.create_connection(self.address).close()
        self._acceptor.join()
        for peer in list(self._peers):
            # Only the reading side: idle connections end, and responses under way still finish.
            with suppress(OSError):
                peer.shutdown(socket.SHUT_RD)

    def _accept(self):
        with self._socket:
            while not self._closed:
                with suppress(ConnectionError):
                    peer, _ = self._socket.accept()
                    self._peers.add(peer)
                    threading.Thread(target=self._serve, args=[peer], daemon=True).start()

    def _serve(self, peer):
        with peer, suppress(OSError):
            connection = Connection(self._tls.wrap_socket(peer.dup(), server_side=True) if self._tls else peer)
            for method, target, request in connection.requests():
                if self._closed:
                    break
                self._handle(connection, method, target, request)
        self._peers.discard(peer)


def _head(status, headers):
    lines = [f"HTTP/1.1 {status} {responses.get(status, 'Error')}", "request-id: req_test"]
    lines += [f"{name}: {value}" for name, value in headers.items()]
    return "\r\n".join([*lines, "", ""]).encode()


def _chunks(events):
    return b"".join(b"%x\r\n%b\r\n" % (len(event), event) for event in events)
