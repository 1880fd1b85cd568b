"""Deploys a tier's queues and table to the emulator, from the constructs that go to AWS."""

import hashlib
import importlib.metadata
import importlib.util
import json
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from beanpole.config import Options
from beanpole.local.emulator import Emulator
from beanpole.local.problem import LocalError
from beanpole.local.running import RunningTier, state_folder, write_whole
from beanpole.tier.queues import is_fifo

STACK = "beanpole-dev"
_QUEUE_OPTIONS = (Options.max_retries, Options.retention_period, Options.visibility_timeout)


def deploy(emulator: Emulator, options: Options) -> RunningTier:
    body = template(options, emulator.environment)
    cloudformation = emulator.client("cloudformation")
    cloudformation.create_stack(StackName=STACK, TemplateBody=body)
    cloudformation.get_waiter("stack_create_complete").wait(
        StackName=STACK, WaiterConfig={"Delay": 0.02, "MaxAttempts": 3000}
    )
    cloudformation.close()
    return deployed(emulator, STACK)


def deployed(emulator: Emulator, stack: str) -> RunningTier:
    """Return the tier that a stack's outputs describe."""
    cloudformation = emulator.client("cloudformation")
    (described,) = cloudformation.describe_stacks(StackName=stack)["Stacks"]
    cloudformation.close()
    outputs = {output["OutputKey"]: output["OutputValue"] for output in described["Outputs"]}
    return RunningTier(
        endpoint=emulator.endpoint,
        queue_url=outputs["QueueUrl"],
        dead_letter_queue_url=outputs.get("DeadLetterQueueUrl"),
        table=outputs["LeaderTableName"],
    )


def template(options: Options, environment: Mapping[str, str]) -> str:
    """Synthesize the template, or take it from the cache: loading the CDK takes seconds.

    An existing queue is stood in for by a new one of its kind, and a KMS key by SQS's own.
    """
    url = options.worker_queue_url
    settings = json.dumps(
        {
            Options.max_retries.namespace: {o.name: options.get(o) for o in _QUEUE_OPTIONS},
            Options.fifo.namespace: {Options.fifo.name: is_fifo(url) if url else options.fifo},
        }
    )
    cached = state_folder() / "templates" / f"{_fingerprint(settings)}.json"
    if not cached.exists():
        write_whole(cached, _synthesize(settings, environment))
    return cached.read_text(encoding="utf-8")


def _fingerprint(settings: str) -> str:
    digest = hashlib.sha256(f"{settings} {importlib.metadata.version('aws-cdk-lib')}".encode())
    # The sources, and not a version number, since people edit the constructs in a clone.
    package = importlib.util.find_spec("beanpole.stacks")  # Found, but not imported.
    assert package
    stacks = Path(str(package.origin)).parent
    for source in (stacks / "queue.py", stacks / "leader.py", Path(__file__).with_name("synth.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:32]


def _synthesize(settings: str, environment: Mapping[str, str]) -> str:
    if not shutil.which("node"):
        raise LocalError("the CDK needs Node.js to make the queues' template; install Node.js")
    done = subprocess.run(
        [sys.executable, "-P", "-m", "beanpole.local.synth", settings],
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise LocalError(f"the queues' template could not be made:\n{done.stderr}")
    return done.stdout
