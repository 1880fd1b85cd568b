import uuid

import pytest

from tests.daemon.process import Daemon
from tests.daemon.servers import FaultProxy, Server
from tests.support.queues import create_queues, depth
from tests.support.waiting import eventually


class Rig:
    """A queue, an application, and daemons between them; all ended with the test."""

    def __init__(self, emulator, sqs, folder):
        self.emulator, self.sqs, self.folder = emulator, sqs, folder
        self.app = Server()
        self.servers, self.daemons = [self.app], []
        self.use_queue()

    def use_queue(self, **kind):
        self.queue, self.dead = create_queues(self.sqs, **kind)

    def serve(self, respond=lambda request: 200):
        self.app.respond = respond
        return self.app.start()

    def proxy(self, *arguments, **options):
        self.servers.append(FaultProxy(self.emulator, *arguments, **options).start())
        return self.servers[-1]

    def daemon(self, *arguments, via=None, environment=(), **configuration):
        variables = dict(self.emulator.environment)
        if via:
            variables["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{via.port}"
        variables = {k: v for k, v in (variables | dict(environment)).items() if v is not None}
        arguments = ["--queue-url", self.queue, "--port", self.app.port, *arguments]
        folder = self.folder / uuid.uuid4().hex
        self.daemons.append(Daemon(folder, variables, arguments, **configuration))
        return self.daemons[-1]

    def send(self, body="{}", attributes=(), **more):
        typed = {
            name: value if isinstance(value, dict) else {"DataType": "String", "StringValue": value}
            for name, value in dict(attributes).items()
        }
        more = {"MessageBody": body, "MessageAttributes": typed} | more
        return self.sqs.send_message(QueueUrl=self.queue, **more)["MessageId"]

    def send_all(self, bodies, group=None):
        entries = [{"Id": str(n), "MessageBody": body} for n, body in enumerate(bodies)]
        for entry in entries if group else ():
            entry["MessageGroupId"] = group(entry["MessageBody"])
            entry["MessageDeduplicationId"] = uuid.uuid4().hex
        for start in range(0, len(entries), 10):
            self.sqs.send_message_batch(QueueUrl=self.queue, Entries=entries[start : start + 10])

    def depth(self):
        return depth(self.sqs, self.queue)

    def dead_letters(self):
        return sum(depth(self.sqs, self.dead))

    def wait_until_empty(self, seconds=60):
        eventually(lambda: self.depth() == (0, 0), seconds)


@pytest.fixture
def rig(emulator, sqs, tmp_path):
    rig = Rig(emulator, sqs, tmp_path)
    yield rig
    for daemon in rig.daemons:
        daemon.kill()
    for server in rig.servers:
        server.stop()
    assert not [crash for daemon in rig.daemons for crash in daemon.events("crashed")]
