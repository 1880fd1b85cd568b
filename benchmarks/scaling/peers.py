"""Other products' scaling rules, at their defaults.

A rule that needs a target is given the best case: the true job length, and Beanpole's TargetWait.
"""

import math
from collections import deque

from beanpole.config import Options
from benchmarks.scaling.traces import MINUTE, SLOTS
from benchmarks.scaling.world import WAITING, Rule, World


class AlarmRule(Rule):
    """Acts once a minute, on metrics that CloudWatch has published."""

    wakes_from_zero = False
    changed_at = -math.inf

    def step(self, world: World) -> None:
        if world.now % MINUTE == 0:
            before = len(world.fleet)
            self.decide(world, since_change=world.now - self.changed_at)
            if len(world.fleet) != before:
                self.changed_at = world.now

    def decide(self, world: World, since_change: float) -> None:
        raise NotImplementedError


class BeanstalkCpu(AlarmRule):
    name = "Beanstalk CPU"

    def decide(self, world: World, since_change: float) -> None:
        points = world.metrics.series("CPUUtilization", "Average", 300, 2)
        known = [cpu for cpu in points if cpu is not None]
        if known and since_change >= 360:
            world.resize(len(world.fleet) + (known[-1] > 80) - (known[-1] < 20))


class CdkQueueProcessing(AlarmRule):
    name = "CDK service"
    added = 0

    def decide(self, world: World, since_change: float) -> None:
        (waiting,) = world.metrics.series(WAITING, "Maximum", 300, 1)
        if waiting is None:
            return
        if since_change >= 300:
            self.added = 0
        # During the cooldown a larger step still applies, less what the smaller one added.
        step = 5 if waiting >= 500 else 1 if waiting >= 100 else 0
        if step > self.added:
            world.resize(len(world.fleet) + step - self.added)
            self.added = step
        elif waiting == 0 and since_change >= 300:
            world.resize(len(world.fleet) - 1)


class BacklogPerInstance(AlarmRule):
    """Target tracking on waiting messages over instances in service."""

    name = "AWS guide"
    out_cooldown = in_cooldown = 0

    def decide(self, world: World, since_change: float) -> None:
        target = SLOTS * max(1, Options().target_wait / world.trace.job_seconds)
        waiting = world.metrics.series(WAITING, "Average", 60, 15)
        sizes = world.metrics.series("GroupInServiceInstances", "Average", 60, 15)
        shares = [
            w / n / target for w, n in zip(waiting, sizes, strict=True) if w is not None and n
        ]
        wanted = math.ceil((waiting[-1] or 0) / target)
        if len(shares) >= 3 and min(shares[-3:]) > 1 and since_change >= self.out_cooldown:
            world.resize(max(wanted, len(world.fleet)))
        elif len(shares) == 15 and max(shares) < 0.9 and since_change >= self.in_cooldown:
            world.resize(min(wanted, len(world.fleet)))


class Copilot(BacklogPerInstance):
    name = "Copilot"
    out_cooldown, in_cooldown = 60, 120


class Keda(Rule):
    name = "KEDA"

    def __init__(self) -> None:
        self._wanted: deque[int] = deque(maxlen=300 // 15 + 1)

    def step(self, world: World) -> None:
        if world.now % 15 == 0:
            size, wanted = len(world.fleet), math.ceil(sum(world.counts) / SLOTS)
            self._wanted.append(wanted)
            if wanted > size:
                world.resize(min(wanted, size + max(4, size)))
            else:
                world.resize(min(size, max(self._wanted)))


class Buildkite(Rule):
    name = "Buildkite"
    packs_jobs = True  # Or no instance of a busy fleet would ever be idle for ten minutes.
    grew_at = -math.inf

    def step(self, world: World) -> None:
        if world.now % 10:
            return
        wanted = math.ceil(sum(world.counts) / SLOTS)
        if wanted > len(world.fleet) and world.now - self.grew_at >= 300:
            world.resize(wanted)
            self.grew_at = world.now
        for instance in world.serving:
            idle = not instance.jobs and world.now - instance.idle_since >= 600
            if idle and len(world.fleet) > world.min_size:
                world.remove(instance)


PEERS: list[type[Rule]] = [
    BeanstalkCpu,
    CdkQueueProcessing,
    BacklogPerInstance,
    Copilot,
    Keda,
    Buildkite,
]
