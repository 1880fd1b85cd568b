"""The example under `beanpole dev`, as `make fixit` runs it."""

import re
import subprocess
import sys
import urllib.error
import urllib.request
import uuid
from pathlib import Path
from urllib.parse import urlencode

import boto3
import psutil
import pytest

from tests.support.queues import depth
from tests.support.waiting import eventually

ROOT = Path(__file__).parents[2]


class FixIt:
    def __init__(self, process, log):
        self.process, self.log = process, log
        self.address = self.wait_for(r"Open (\S+)")
        self.queue = self.wait_for(r"Queue +(\S+)")
        endpoint = self.wait_for(r"Endpoint +(\S+)")
        self.sqs = boto3.client("sqs", endpoint_url=endpoint)
        self.dynamodb = boto3.client("dynamodb", endpoint_url=endpoint)
        self.wait_for("( ready )")

    def wait_for(self, pattern):
        def found():
            assert self.process.poll() is None, self.log.read_text()
            return re.search(pattern, self.log.read_text())

        return eventually(found, 180)[1]

    def fetch(self, path="", **fields):
        data = urlencode(fields).encode() if fields else None
        try:
            answer = urllib.request.urlopen(self.address + path, data)
        except urllib.error.HTTPError as error:
            answer = error
        with answer:
            return answer.status, answer.read().decode()

    def submit(self, title=None):
        """Fill in a fresh form, and return what was sent."""
        form_id = re.search(r'name="id" value="(\w+)"', self.fetch()[1])[1]
        fields = {"id": form_id, "title": title or uuid.uuid4().hex}
        assert self.fetch(**fields)[0] == 202
        return fields

    def listed(self):
        return re.findall("<tr><td>([^<]*)", self.fetch("tasks")[1])

    def wait_until_idle(self):
        eventually(lambda: depth(self.sqs, self.queue) == (0, 0))


@pytest.fixture(scope="module")
def fixit(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fixit")
    command = ["dev", "examples/fixit/app.py", "--with", f"{sys.executable} examples/fixit/web.py"]
    with (folder / "log").open("wb") as log, pytest.MonkeyPatch.context() as patch:
        patch.setenv("BEANPOLE_STATE_DIR", str(folder))
        process = subprocess.Popen(
            [sys.executable, "-m", "beanpole", *command], cwd=ROOT, stdout=log, stderr=log
        )
    with process:
        try:
            yield FixIt(process, folder / "log")
        finally:
            process.terminate()


def test_tasks_are_taken_while_the_database_is_down_and_none_is_lost(fixit):
    [name] = [name for name in fixit.dynamodb.list_tables()["TableNames"] if "Tasks" in name]
    table = fixit.dynamodb.describe_table(TableName=name)["Table"]
    fixit.dynamodb.delete_table(TableName=name)
    titles = [fixit.submit()["title"] for _ in range(20)]
    assert fixit.fetch("tasks")[0] == 503
    fixit.wait_for("job failed .* (status=503)")

    schema = {key: table[key] for key in ("TableName", "KeySchema", "AttributeDefinitions")}
    fixit.dynamodb.create_table(**schema, BillingMode="PAY_PER_REQUEST")
    fixit.wait_until_idle()
    assert sorted(fixit.listed()) == sorted(titles)


def test_tasks_are_taken_while_the_worker_is_down_and_none_is_lost(fixit):
    children = psutil.Process(fixit.process.pid).children(recursive=True)
    worker = [child for child in children if "gunicorn" in " ".join(child.cmdline())]
    for process in worker:
        process.suspend()
    titles = {fixit.submit()["title"] for _ in range(20)}
    assert not titles & set(fixit.listed())

    for process in worker:
        process.kill()  # With jobs in hand. `beanpole dev` starts it again.
    fixit.wait_until_idle()
    assert titles <= set(fixit.listed())


def test_a_form_sent_twice_is_one_task_and_its_text_stays_text(fixit):
    sent = fixit.submit("<script>$id</script>")
    fixit.fetch(**sent)
    fixit.fetch(**sent | {"title": "edited"})
    fixit.wait_until_idle()
    assert fixit.listed().count("&lt;script&gt;$id&lt;/script&gt;") == 1
    assert fixit.listed().count("edited") == 1


def test_a_refused_form_keeps_what_was_typed(fixit):
    status, page = fixit.fetch(id="1", title=" ", notes="my <notes>")
    assert (status, "needs a title" in page, "my &lt;notes&gt;" in page) == (400, True, True)
    assert fixit.fetch(id="1", title="x" * 81)[0] == 400
