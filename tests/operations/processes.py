import os
import pty
import subprocess
import sys
from contextlib import suppress


def start(rig, *arguments, via=None, variables=(), **options):
    """Start a command on the rig's queue as a process of its own."""
    endpoint = f"http://127.0.0.1:{(via or rig.emulator).port}"
    environment = rig.emulator.environment | {"AWS_ENDPOINT_URL": endpoint, "TERM": "xterm"}
    command = [sys.executable, "-m", "beanpole", *map(str, arguments), "--queue-url", rig.queue]
    return subprocess.Popen(command, env=environment | dict(variables), **options)


def on_a_terminal(rig, *arguments, interrupt_when=lambda screen: False):
    """Return the exit code, and all that a terminal was sent."""
    ours, theirs = pty.openpty()
    with start(rig, *arguments, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        screen, interrupted = b"", False
        with suppress(OSError):  # Linux's way to say that the other end has closed.
            while data := os.read(ours, 65536):
                screen += data
                if not interrupted and (interrupted := interrupt_when(screen)):
                    process.terminate()
    os.close(ours)
    return process.returncode, screen.decode()
