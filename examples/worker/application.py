"""A sample worker. The daemon posts each message here; 200 deletes it, anything else retries it.

A job is a JSON object. `{"name": "Ada"}` prints a greeting, and `"seconds": 5` makes that slow.
"""

import json
import os
import time
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PERIODIC_TASKS = {"/backup": "backed up", "/audit": "audited"}


def greet(body: bytes) -> None:
    job = json.loads(body)
    if not isinstance(job, dict):
        raise ValueError("a job must be a JSON object")
    time.sleep(float(job.get("seconds", 0)))
    print(f"hello, {job.get('name', 'world')!r}", flush=True)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"  # Lets the daemon keep its connections open.
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        """Answer health checks."""
        self.answer(HTTPStatus.OK)

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path in PERIODIC_TASKS:
            scheduled = self.headers.get("X-Aws-Sqsd-Scheduled-At")
            print(f"{PERIODIC_TASKS[self.path]}, as scheduled for {scheduled}", flush=True)
            self.answer(HTTPStatus.OK)
            return
        try:
            greet(body)
        except (TypeError, ValueError) as error:
            # The start of this answer is what `beanpole dlq list` gives as the cause.
            self.answer(HTTPStatus.INTERNAL_SERVER_ERROR, f"bad job: {error}")
        else:
            self.answer(HTTPStatus.OK)

    def answer(self, status: HTTPStatus, text: str = "") -> None:
        body = text.encode()
        self.send_response(status)
        self.send_header("Content-Type", "text/plain; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        """The daemon already logs every job."""


class Server(ThreadingHTTPServer):
    request_queue_size = 128  # The daemon may open HttpConnections, up to 100, at once.


if __name__ == "__main__":
    with Server(("127.0.0.1", int(os.environ["PORT"])), Handler) as server:
        server.serve_forever()
