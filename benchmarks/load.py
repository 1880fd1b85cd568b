"""A fast, general SQS on loopback (fauxqs), for benchmarks that need real queue behaviour."""

import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from beanpole.local.environment import loopback_environment
from beanpole.local.ports import free_port, wait_until_listening
from benchmarks.peers import node_peer


@dataclass(frozen=True)
class Source:
    endpoint: str
    environment: dict[str, str]
    pid: int


@contextmanager
def load_source(latency_ms: int) -> Iterator[Source]:
    port = free_port()
    endpoint = f"http://127.0.0.1:{port}"
    command = [*node_peer("queue.mjs"), str(port), str(latency_ms)]
    with tempfile.TemporaryDirectory() as scratch, subprocess.Popen(command) as server:
        try:
            wait_until_listening(port, server)
            yield Source(endpoint, loopback_environment(endpoint, Path(scratch)), server.pid)
        finally:
            server.kill()
