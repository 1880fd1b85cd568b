"""Beanpole's rule: the daemon's own leader, and the alarms of a synthesized template."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any, Self

from aws_cdk import App
from aws_cdk.assertions import Template

from beanpole.config import Options
from beanpole.stacks import WorkerTierStack
from benchmarks.scaling.cloudwatch import Alarm, Metrics
from benchmarks.scaling.leader import Leader
from benchmarks.scaling.traces import HOUR, MAX_SIZE, MINUTE, SLOTS
from benchmarks.scaling.world import Rule, World

SAMPLE_WORKER = Path(__file__).parents[2] / "examples/worker"
_AGGREGATIONS: dict[str, Any] = {"Minimum": min, "Maximum": max, "Average": fmean}


@dataclass(frozen=True)
class Policy:
    """A step policy, and the alarm that sets it off."""

    alarm: Alarm
    properties: Mapping[str, Any]

    def capacity(self, metrics: Metrics, desired: int, warm: int) -> int | None:
        """Return the capacity that it asks for, if any. `warm` instances are done warming up."""
        if not (points := self.alarm.breach(metrics)):
            return None
        value = _AGGREGATIONS[self.properties["MetricAggregationType"]](points)
        past = value - self.alarm.properties["Threshold"]
        (step,) = (step for step in self.properties["StepAdjustments"] if _covers(step, past))
        adjustment = int(step["ScalingAdjustment"])
        # Instances that are warming up count towards a scale-out, and block a scale-in.
        if self.properties["AdjustmentType"] == "ChangeInCapacity":
            return max(desired, warm + adjustment)
        return adjustment if warm == desired or adjustment > desired else None


def _covers(step: Mapping[str, float], past: float) -> bool:
    lower = step.get("MetricIntervalLowerBound", -math.inf)
    upper = step.get("MetricIntervalUpperBound", math.inf)
    return lower <= past < upper if past >= 0 else lower < past <= upper


@dataclass(frozen=True)
class Deployment:
    options: Options
    template: Mapping[str, Any]

    @classmethod
    def synthesize(cls, min_size: int, more: Mapping[str, Mapping[str, Any]] | None = None) -> Self:
        """Every option is at its default, but for the fleet's bounds, its slots and `more`."""
        options: dict[str, Mapping[str, Any]] = {
            "aws:elasticbeanstalk:sqsd": {"HttpConnections": SLOTS},
            "aws:autoscaling:asg": {"MinSize": min_size, "MaxSize": MAX_SIZE},
            **(more or {}),
        }
        app = App(builtin_cloud_formation_validation=False)
        stack = WorkerTierStack(app, "Simulated", app=SAMPLE_WORKER, options=options)
        return cls(stack.tier.config.options, Template.from_stack(stack).to_json())

    def properties(self, kind: str) -> dict[str, Any]:
        resources = self.template["Resources"].items()
        return {id: each["Properties"] for id, each in resources if each["Type"] == kind}

    @property
    def policies(self) -> list[Policy]:
        policies = self.properties("AWS::AutoScaling::ScalingPolicy")
        return [
            Policy(Alarm(alarm), policies[action["Ref"]])
            for alarm in self.properties("AWS::CloudWatch::Alarm").values()
            for action in alarm.get("AlarmActions", ())
            if action["Ref"] in policies
        ]

    @property
    def group(self) -> Mapping[str, Any]:
        (group,) = self.properties("AWS::AutoScaling::AutoScalingGroup").values()
        return dict(group)

    @property
    def warmup(self) -> int:
        return int(self.group["DefaultInstanceWarmup"])

    @property
    def drain_seconds(self) -> int:
        """How long the termination hook can be kept open, and the instance will keep it so."""
        for hook in self.group.get("LifecycleHookSpecificationList", ()):
            if hook["LifecycleTransition"].endswith("TERMINATING"):
                heartbeat: int = hook["HeartbeatTimeout"]
                return min(100 * heartbeat, 48 * HOUR, self.options.drain_timeout)
        return 0


class Beanpole(Rule):
    name = "Beanpole"

    def __init__(self, deployment: Deployment, *, leader: bool = True) -> None:
        self._policies = deployment.policies
        self._leader = Leader(deployment.options, deployment.warmup) if leader else None

    def step(self, world: World) -> None:
        if world.now % MINUTE == 0:
            self._run_alarms(world)
        if self._leader:
            self._leader.step(world)

    def _run_alarms(self, world: World) -> None:
        size = len(world.fleet)
        warm = sum(instance.warm_at <= world.now for instance in world.fleet)
        asked = [
            (capacity, policy.properties["EstimatedInstanceWarmup"])
            for policy in self._policies
            if (capacity := policy.capacity(world.metrics, size, warm)) is not None
        ]
        if asked:
            world.resize(*max(asked))  # Of policies that fire together, the largest wins.
