"""How the application is started, on an instance and under `beanpole dev` alike."""

import os
import shlex
import shutil
import sys
from collections.abc import Mapping
from typing import NoReturn

from beanpole.config import Config, Options, Reference, resolve
from beanpole.daemon.instance import APPLICATION_VENV, CONTAINER, Instance
from beanpole.daemon.secrets import SecretError, read_secrets

KEEP_ALIVE_SECONDS = 75
PORT_STEP = 100
"""As on Beanstalk, each further process is offered a port of its own."""


def commands(config: Config) -> dict[str, str]:
    """Return the shell command of each process, `web` first."""
    processes = config.processes or {"web": _gunicorn(config.options)}
    return dict(sorted(processes.items(), key=lambda process: process[0] != "web"))


def variables(options: Options, references: Mapping[Reference, str]) -> dict[str, str]:
    """Return the application's variables, apart from PORT and secrets."""
    return {
        "AWS_REGION": references[Reference.REGION],
        "AWS_DEFAULT_REGION": references[Reference.REGION],
        "BEANPOLE_QUEUE_URL": references[Reference.QUEUE_URL],
        "PYTHONUNBUFFERED": "1",  # Or print() reaches the logs late, or never.
        **{name: resolve(value, references) for name, value in options.environment.items()},
    }


def processes(
    commands: Mapping[str, str], port: int, environment: Mapping[str, str]
) -> dict[str, tuple[list[str], dict[str, str]]]:
    """Return each process's arguments and environment, to run in the application's folder."""
    return {
        name: (shell(command), {**environment, "PORT": str(port + position * PORT_STEP)})
        for position, (name, command) in enumerate(commands.items())
    }


def shell(command: str) -> list[str]:
    # Amazon Linux's sh is bash, which unlike dash passes on variables with names such as a.b.
    return ["bash", "-c", command]


def _gunicorn(options: Options) -> str:
    # Kept-alive connections spread unevenly over workers, so each may need a thread for every
    # one. Threads start only when they are needed.
    return (
        'exec gunicorn --bind "127.0.0.1:$PORT" --worker-class gthread'
        f" --workers {options.num_processes or '$(getconf _NPROCESSORS_ONLN)'}"
        f" --threads {options.num_threads or options.http_connections + 1}"  # And a health check.
        f" --timeout {options.inactivity_timeout} --keep-alive {KEEP_ALIVE_SECONDS}"
        f" {shlex.quote(options.wsgi_path)}"
    )


def container_arguments(image: str, names: list[str], user: str | None) -> list[str]:
    """Values reach Docker through its environment, since any user can read a command line."""
    return [
        *("docker", "--host=unix:///run/docker.sock"),  # Whatever DOCKER_HOST the application has.
        *("run", "--rm", "--init", f"--name={CONTAINER}", "--network=host"),
        *("--cap-drop=ALL", "--security-opt=no-new-privileges", "--log-driver=none"),
        *([f"--user={user}"] if user else []),
        *(f"--env={name}" for name in names),
        image,
    ]


def _become(name: str | None) -> NoReturn:
    """Turn into one of the application's processes or, with no name, its build command."""
    instance = Instance.read()
    ours = instance.environment | read_secrets(instance.secrets)
    path = os.pathsep.join([str(APPLICATION_VENV / "bin"), os.environ["PATH"]])
    environment = {**os.environ, "PATH": path, "LANG": "C.UTF-8", **ours}
    if name is None:
        arguments = shell(f"set -e\n{instance.build_command}")
    else:
        arguments, environment = processes(instance.commands, instance.port, environment)[name]
        if instance.image:
            user = os.environ.get("BEANPOLE_CONTAINER_USER")
            arguments = container_arguments(instance.image, sorted({*ours, "PORT"}), user)
    # Found on our own PATH, which the application's variables may have replaced.
    os.execve(shutil.which(arguments[0]) or arguments[0], arguments, environment)


if __name__ == "__main__":
    try:
        _become(sys.argv[1] if sys.argv[1:] else None)
    except SecretError as error:
        sys.exit(str(error))
