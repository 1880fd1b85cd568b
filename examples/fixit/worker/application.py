"""Fix It's worker: stores each task once, however often its message is delivered."""

import json
import os
from typing import Any
from wsgiref.types import StartResponse, WSGIEnvironment

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

TABLE = os.environ["TASKS_TABLE"]
FIELDS = ("id", "title", "owner", "notes", "created")

# The queue does the retrying, and holds no slot while it waits.
dynamodb = boto3.client(
    "dynamodb", config=Config(connect_timeout=2, read_timeout=5, retries={"total_max_attempts": 1})
)


def store(task: dict[str, Any]) -> None:
    try:
        dynamodb.put_item(
            TableName=TABLE,
            Item={name: {"S": task[name]} for name in FIELDS},
            # A second delivery must not undo what has happened to the task since the first.
            ConditionExpression="attribute_not_exists(id)",
        )
    except dynamodb.exceptions.ConditionalCheckFailedException:
        print(f"task {task['id']!r} is stored already")


def application(request: WSGIEnvironment, start_response: StartResponse) -> list[bytes]:
    """Anything but a 200 is tried again. The text is what `beanpole dlq list` would show."""
    try:
        store(json.loads(request["wsgi.input"].read()))
        status, text = "200 OK", ""
    except (ValueError, LookupError, TypeError) as error:
        status, text = "400 Bad Request", f"not a task: {error!r}"
    except (BotoCoreError, ClientError) as error:
        # A 503 also makes the daemon ease off, so an outage spends few of the messages' tries.
        status, text = "503 Service Unavailable", str(error)
    start_response(status, [("Content-Type", "text/plain; charset=utf-8")])
    return [text.encode()]
