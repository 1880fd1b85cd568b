"""An application that does what each job says, for `beanpole dev` to run."""

import json
import os
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        order = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        print("started", flush=True)
        if "crash" in order and self.headers["X-Aws-Sqsd-Receive-Count"] == "1":
            os._exit(3)
        if "say" in order:
            print(order["say"], flush=True)
        if "dump" in order:
            Path(order["dump"]).write_text(json.dumps(dict(os.environ)))
        while "until" in order and not Path(order["until"]).exists():
            time.sleep(0.02)
        self.send_response(200)
        self.end_headers()


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
