"""Tells systemd how the service is doing. Does nothing elsewhere."""

import os
import socket
from contextlib import suppress


def notify(state: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        if address.startswith("@"):
            address = "\0" + address[1:]
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel, suppress(OSError):
            channel.setblocking(False)
            channel.sendto(state.encode(), address)


def watchdog_seconds() -> float | None:
    """Return how often to say WATCHDOG=1, if systemd is listening for it."""
    microseconds = os.environ.get("WATCHDOG_USEC")
    return int(microseconds) / 1e6 / 4 if microseconds else None
