"""Leaves a file as each job starts, which describes this process, and another as it finishes."""

import json
import os
import pwd
import sys
import time
from pathlib import Path


def application(request, respond):
    if request["REQUEST_METHOD"] == "POST":
        job = json.loads(request["wsgi.input"].read(int(request["CONTENT_LENGTH"])))
        name = Path(job["name"])
        report = {
            "user": pwd.getpwuid(os.getuid()).pw_name,
            "prefix": sys.prefix,
            "port": request["SERVER_PORT"],
            "server": request["SERVER_SOFTWARE"],
            "environment": dict(os.environ),
        }
        name.with_suffix(".started").write_text(json.dumps(report))
        while job["held"] and not name.with_suffix(".go").exists():
            time.sleep(0.05)
        print(f"finished {name} \x1b[0m é")
        name.with_suffix(".finished").touch()
    respond("200 OK", [("Content-Length", "0")])
    return []


if __name__ == "__main__":
    from wsgiref.simple_server import make_server

    make_server("127.0.0.1", int(os.environ["PORT"]), application).serve_forever()
