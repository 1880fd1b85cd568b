"""Fix It's web form. Taking a task needs only the queue: neither the worker nor the database."""

import os
import uuid
from datetime import UTC, datetime
from html import escape
from pathlib import Path
from socketserver import ThreadingMixIn
from string import Template
from urllib.parse import parse_qsl
from wsgiref.simple_server import WSGIServer, make_server
from wsgiref.types import StartResponse, WSGIEnvironment

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from beanpole import Producer, SendError

PAGE = Template(Path(__file__).with_name("page.html").read_text(encoding="utf-8"))
LONGEST = {"id": 32, "title": 80, "owner": 80, "notes": 1000}
MOST_BYTES = 20_000


class Web:
    """A WSGI application."""

    def __init__(self, queue_url: str, table: str) -> None:
        self.producer, self.table = Producer(queue_url), table
        impatient = Config(connect_timeout=2, read_timeout=2, retries={"total_max_attempts": 1})
        self.dynamodb = boto3.client("dynamodb", config=impatient)

    def __call__(self, request: WSGIEnvironment, start_response: StartResponse) -> list[bytes]:
        match request["REQUEST_METHOD"], request["PATH_INFO"]:
            case "GET", "/":
                status, html = "200 OK", form("")
            case "POST", "/":
                status, html = self.submit(request)
            case "GET", "/tasks":
                status, html = self.tasks()
            case _:
                status, html = "404 Not Found", form("There is no such page.")
        start_response(status, [("Content-Type", "text/html; charset=utf-8")])
        return [html.encode()]

    def submit(self, request: WSGIEnvironment) -> tuple[str, str]:
        size = int(request.get("CONTENT_LENGTH") or 0)
        if not 0 < size <= MOST_BYTES:
            return "400 Bad Request", form("That is not this form.")
        given = dict(parse_qsl(request["wsgi.input"].read(size).decode(errors="replace")))
        task = {name: given.get(name, "").replace("\r\n", "\n").strip() for name in LONGEST}
        if not (task["id"] and task["title"]):
            return "400 Bad Request", form("A task needs a title.", task)
        if long := [name for name, most in LONGEST.items() if len(task[name]) > most]:
            return "400 Bad Request", form(f"Too long: {', '.join(long)}.", task)
        # A form that is sent twice is one task. After Back and an edit, it is another.
        task_id = uuid.uuid5(uuid.NAMESPACE_OID, repr(task)).hex
        try:
            self.producer.send(task | {"id": task_id, "created": datetime.now(UTC).isoformat()})
        except SendError:
            return "503 Service Unavailable", form("That did not go through. Try again.", task)
        return "202 Accepted", form(f"Thank you. “{task['title']}” will be on the list shortly.")

    def tasks(self) -> tuple[str, str]:
        try:
            pages = self.dynamodb.get_paginator("scan").paginate(TableName=self.table)
            items = [item for page in pages for item in page["Items"]]
        except (BotoCoreError, ClientError):
            return "503 Service Unavailable", form("The list is down, but you can still add to it.")
        rows = [
            "".join(f"<td>{escape(item[name]['S'])}" for name in ("title", "owner", "notes"))
            for item in sorted(items, key=lambda item: item["created"]["S"], reverse=True)
        ]
        table = "<tr>".join(["<table><tr><th>Task<th>Owner<th>Notes", *rows]) + "</table>"
        return "200 OK", form("", table=table)


def form(notice: str, task: dict[str, str] | None = None, table: str = "") -> str:
    values = task or dict.fromkeys(LONGEST, "")
    values = values | {"id": values["id"] or uuid.uuid4().hex, "notice": notice}
    return PAGE.substitute({name: escape(text) for name, text in values.items()}, table=table)


class Server(ThreadingMixIn, WSGIServer):
    daemon_threads = True


if __name__ == "__main__":
    web = Web(os.environ["BEANPOLE_QUEUE_URL"], os.environ["TASKS_TABLE"])
    with make_server("127.0.0.1", int(os.environ["PORT"]), web, Server) as server:
        print(f"Open http://127.0.0.1:{server.server_port}/", flush=True)
        server.serve_forever()
