"""A stand-in for an OpenAI-compatible server or a retrieval server, on loopback."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace


def completion(text, finish_reason="stop"):
    return 200, {"choices": [{"message": {"role": "assistant", "content": text}, "finish_reason": finish_reason}]}


@contextlib.contextmanager
def serving(answer, path="/v1/chat/completions"):
    """`answer(request)` gives a status, a body and any headers. Yields the `url`, and `requests` and `keys`."""
    seen = SimpleNamespace(requests=[], keys=[])

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            seen.requests.append(request := json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            seen.keys.append(self.headers["Authorization"])
            status, body, *headers = answer(request) if self.path.partition("?")[0] == path else (404, "no such path")
            with contextlib.suppress(OSError):
                self.send_response(status)
                for header in headers:
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

        def log_message(self, *_):
            pass

    class Listener(ThreadingHTTPServer):
        request_queue_size = 128

    with Listener(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        seen.url = f"http://127.0.0.1:{server.server_port}{path.removesuffix('/chat/completions')}"
        try:
            yield seen
        finally:
            server.shutdown()
