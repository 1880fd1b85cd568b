"""`beanpole dev`: the tier on this machine, until Ctrl-C."""

import argparse
import importlib.util
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from beanpole.config import Config, ConfigError, load
from beanpole.daemon.log import render
from beanpole.local.emulator import Emulator
from beanpole.local.environment import REGION
from beanpole.local.instance import LocalInstance
from beanpole.local.problem import LocalError
from beanpole.local.resources import deploy
from beanpole.local.running import announced
from beanpole.tier.text import printable

ACCOUNT = "000000000000"
SAMPLE = Path("examples/worker")
_CLONE = (SAMPLE, "beanpole/cli/dev.py")
_printing = threading.Lock()


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("app", nargs="?", type=Path, metavar="APP", help="the application's folder (default: .)")
    add("--options", type=Path, metavar="FILE", help="in place of the folder's options.yaml")
    add("--cron", type=Path, metavar="FILE", help="in place of the folder's cron.yaml")


def run(args: argparse.Namespace) -> int:
    app, options, cron = args.app or Path(), args.options, args.cron
    if not args.app and all(Path(name).exists() for name in _CLONE):
        # In Beanpole's own clone, run what a plain `cdk deploy` would deploy.
        app, options, cron = SAMPLE, options or Path("options.yaml"), cron or Path("cron.yaml")
    if not app.is_dir():
        print(f"beanpole dev: {printable(str(app))} is not a folder", file=sys.stderr)
        return 2
    try:
        if not importlib.util.find_spec("ministack"):
            raise LocalError("the emulator is not installed; install Beanpole's `local` extra")
        config = load(app, options=options, cron=cron, region=REGION, account=ACCOUNT)
        _warn(config)
        _serve(app, config)
    except ConfigError as error:
        print(error, file=sys.stderr)
        return 1
    except LocalError as error:
        print(f"beanpole dev: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        _say("Stopped.")
    return 0


def _warn(config: Config) -> None:
    for warning in config.warnings:
        print(warning, file=sys.stderr)
    for name in sorted(config.options.environment_secrets.keys() - os.environ.keys()):
        print(f"warning: secrets are not fetched here; export {name} yourself", file=sys.stderr)


def _serve(app: Path, config: Config) -> None:
    _interrupt_once(then=lambda: None)
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(TemporaryDirectory(prefix="beanpole-")))
        emulator = stack.enter_context(Emulator(scratch))
        tier = deploy(emulator, config.options)
        stack.enter_context(announced(tier))
        instance = LocalInstance(
            app,
            config,
            tier,
            emulator.environment,
            on_event=lambda record: _say(render(record)),
            on_output=lambda name, line: _say(f"{name} | {printable(line.expandtabs())}"),
        )
        _say(
            f"Queue     {tier.queue_url}\n"
            f"Endpoint  {tier.endpoint}  (an emulator; its messages last until you stop it)\n"
            f"Posting   http://localhost:{instance.port}{config.options.http_path}\n"
            "Send a job with: beanpole send --local '{}'\n"
            "Ctrl-C lets running jobs finish; a second one does not.\n"
        )
        stack.enter_context(instance)
        _interrupt_once(then=instance.hurry)
        instance.wait_until_ready()
        instance.supervise()


def _interrupt_once(then: Callable[[], None]) -> None:
    """Unwind at the first signal. Later ones must not break into the cleaning up."""
    interrupted = False

    def handle(*_: object) -> None:
        nonlocal interrupted
        if not interrupted:
            interrupted = True
            raise KeyboardInterrupt
        then()

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, handle)


def _say(text: str) -> None:
    # With the terminal gone, the processes' output must still be read, or they would block.
    with _printing, suppress(OSError):
        print(text, flush=True)
