import io
import json
import signal
import sys
from dataclasses import dataclass

import pytest

from beanpole.cli.main import main
from beanpole.producer import destination
from tests.daemon.conftest import rig  # noqa: F401


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(emulator, monkeypatch, capsys):
    """Run a command in this process, against the emulator or a proxy in front of it."""
    monkeypatch.setattr(destination, "RETRY_WAITS", (0.001,) * 7)
    handlers = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGHUP)}

    def run(*arguments, stdin=b"", via=emulator):
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{via.port}")
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        return Ran(main([str(argument) for argument in arguments]), *capsys.readouterr())

    yield run
    for number, handler in handlers.items():
        signal.signal(number, handler)


@pytest.fixture
def beanpole(cli, rig, table):  # noqa: F811
    """Run a command on the rig's queue and the test's table."""
    return lambda *arguments, **options: cli(
        *arguments, "--queue-url", rig.queue, "--table", table.name, **options
    )
