"""ministack as a child process, bound to loopback."""

import os
import signal
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import botocore.session
from botocore.config import Config

from beanpole.local.environment import REGION, loopback_environment
from beanpole.local.ports import free_port, wait_until_listening

# This process may have the user's environment. A value is (file key, variable, default, type).
_NO_PROFILE: dict[str, Any] = {
    "profile": (None, None, None, None),
    "config_file": (None, None, os.devnull, None),
    "credentials_file": (None, None, os.devnull, None),
}


class Emulator:
    """An empty AWS account for the length of a `with` block."""

    def __init__(
        self, scratch: Path, port: int | None = None, settings: Mapping[str, str] | None = None
    ) -> None:
        self.port = port or free_port()
        self.endpoint = f"http://localhost:{self.port}"
        self.environment = loopback_environment(self.endpoint, scratch)
        self.log = scratch / "emulator.log"
        self._settings = {
            "BIND_HOST": "127.0.0.1",
            "MINISTACK_HOST": "127.0.0.1",
            "GATEWAY_PORT": str(self.port),
            "IOT_MTLS_ENABLED": "0",
            "SFTP_ENABLED": "0",
            "DOCKER_HOST": "unix:///nonexistent",
            # Generic names, which the user may have set for their own application.
            "AUTH": "false",
            "USE_SSL": "0",
            "PERSIST_STATE": "0",
            "LOG_LEVEL": "INFO",
            "TMPDIR": str(scratch),
            **(settings or {}),
        }
        self._session = botocore.session.Session(_NO_PROFILE)

    def __enter__(self) -> Self:
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "beanpole.local.shim"],
                env=self.environment | self._settings,
                stdin=subprocess.PIPE,  # The shim exits when this closes.
                stdout=log,
                stderr=log,
                start_new_session=True,  # Ctrl-C must not stop AWS under a draining daemon.
            )
        try:
            wait_until_listening(self.port, self.process)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        with self.process, suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)  # Its Lambda functions too.

    def client(self, service: Any) -> Any:
        return self._session.create_client(
            service,
            REGION,
            endpoint_url=self.endpoint,
            aws_access_key_id="testing",
            aws_secret_access_key="testing",
            config=Config(proxies={}, use_fips_endpoint=False, use_dualstack_endpoint=False),
        )
