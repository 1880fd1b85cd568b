"""A stack that holds one worker tier and nothing else."""

import inspect
from typing import Any

from aws_cdk import Stack
from constructs import Construct

from beanpole.stacks.tier import StrPath, WorkerTier


class WorkerTierStack(Stack):
    """Takes the arguments of both `WorkerTier` and `Stack`. The tier is `.tier`."""

    def __init__(self, scope: Construct, id: str, *, app: StrPath, **props: Any) -> None:
        of_tier = props.keys() & inspect.signature(WorkerTier.__init__).parameters
        super().__init__(scope, id, **{key: props[key] for key in props.keys() - of_tier})
        self.tier = WorkerTier(self, "Worker", app=app, **{key: props[key] for key in of_tier})
        for key, output in self.tier.outputs.items():
            output.override_logical_id(key)
