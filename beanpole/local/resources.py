"""Deploys templates to the emulator, and reads their outputs."""

import json
from collections.abc import Mapping
from contextlib import closing
from typing import Any

from botocore.exceptions import ClientError, WaiterError

from beanpole.local.emulator import Emulator
from beanpole.local.problem import LocalError
from beanpole.local.running import RunningTier


def deploy(emulator: Emulator, stack: str, template: Mapping[str, Any]) -> dict[str, str]:
    """Return the new stack's outputs."""
    with closing(emulator.client("cloudformation")) as cloudformation:
        try:
            cloudformation.create_stack(StackName=stack, TemplateBody=json.dumps(template))
            cloudformation.get_waiter("stack_create_complete").wait(
                StackName=stack, WaiterConfig={"Delay": 0.02, "MaxAttempts": 3000}
            )
        except ClientError as error:
            raise LocalError(f"the emulator refused {stack}: {error}") from None
        except WaiterError:
            events = cloudformation.describe_stack_events(StackName=stack)["StackEvents"]
            reasons = "; ".join(
                f"{event['LogicalResourceId']}: {event.get('ResourceStatusReason')}"
                for event in events
                if event["ResourceStatus"] == "CREATE_FAILED"
            )
            raise LocalError(f"the emulator could not create {stack}: {reasons}") from None
    return outputs(emulator, stack)


def outputs(emulator: Emulator, stack: str) -> dict[str, str]:
    with closing(emulator.client("cloudformation")) as cloudformation:
        (described,) = cloudformation.describe_stacks(StackName=stack)["Stacks"]
    return {output["OutputKey"]: output["OutputValue"] for output in described.get("Outputs", ())}


def tier_of(emulator: Emulator, outputs: Mapping[str, str]) -> RunningTier:
    return RunningTier(
        endpoint=emulator.endpoint,
        queue_url=outputs["QueueUrl"],
        dead_letter_queue_url=outputs.get("DeadLetterQueueUrl"),
        table=outputs["LeaderTableName"],
    )


def deployed(emulator: Emulator, stack: str) -> RunningTier:
    """Return the tier of a `WorkerTierStack`."""
    return tier_of(emulator, outputs(emulator, stack))
