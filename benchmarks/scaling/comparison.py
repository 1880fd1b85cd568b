"""Runs every rule on the same jobs, and judges Beanpole beside the others."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from statistics import fmean

from beanpole.daemon.log import log
from benchmarks.report import Row
from benchmarks.scaling.peers import PEERS, AlarmRule
from benchmarks.scaling.tier import Beanpole, Deployment
from benchmarks.scaling.traces import TRACES, Trace
from benchmarks.scaling.world import Conditions, Result, World

WORKLOADS = {"CPU-bound": 90, "I/O-bound": 25}
"""An instance's CPU when all its slots are busy."""
COUNTS = {"fresh": 0, "stale": 60}
ALARM_BASED = [peer.name for peer in PEERS if issubclass(peer, AlarmRule)]


@dataclass(frozen=True)
class Score:
    p95_wait: int
    instance_hours: float
    seconds_to_capacity: float | None
    flaps: float
    interrupted: int

    @classmethod
    def of(cls, trace: Trace, runs: Sequence[Result]) -> "Score":
        waits = sorted(wait for run in runs for wait in run.waits)
        needed = trace.needed
        return cls(
            p95_wait=waits[int(0.95 * len(waits))],
            instance_hours=fmean(run.instance_hours for run in runs),
            seconds_to_capacity=fmean(r.seconds_until(needed) for r in runs) if needed else None,
            flaps=fmean(run.flaps for run in runs),
            interrupted=sum(run.interrupted for run in runs),
        )


@dataclass(frozen=True)
class Case:
    trace: Trace
    workload: str
    counts: str
    scores: dict[str, Score]

    def __str__(self) -> str:
        return f"{self.trace.name}, {self.workload}, {self.counts}"

    @property
    def ours(self) -> Score:
        return self.scores[Beanpole.name]

    @property
    def cheaper(self) -> dict[str, int]:
        """The waits of the rules that cost less."""
        ours = self.ours.instance_hours
        return {name: s.p95_wait for name, s in self.scores.items() if s.instance_hours < ours}

    @property
    def better_on_both(self) -> list[str]:
        return [name for name, wait in self.cheaper.items() if wait < self.ours.p95_wait]

    @property
    def quickest_alarm(self) -> tuple[float, str]:
        return min((self.scores[name].seconds_to_capacity or 0, name) for name in ALARM_BASED)


def run_rules(
    trace: Trace, conditions: Conditions, deployment: Deployment, seed: int
) -> dict[str, Result]:
    """The peers are lent Beanpole's termination hook, so that only the rules differ."""
    log.configure("warning", text=True)  # The leader logs each time that it scales out.
    conditions = replace(conditions, drain_seconds=deployment.drain_seconds)
    jobs = trace.arrivals(seed)
    rules = [Beanpole(deployment), *(peer() for peer in PEERS)]
    return {rule.name: World(trace, conditions, rule).run(*jobs) for rule in rules}


def run_case(
    trace: Trace, workload: str, counts: str, deployment: Deployment, first_seed: int = 0
) -> Case:
    conditions = Conditions(WORKLOADS[workload], COUNTS[counts])
    seeds = range(first_seed, first_seed + trace.seeds)
    runs = [run_rules(trace, conditions, deployment, seed) for seed in seeds]
    scores = {name: Score.of(trace, [run[name] for run in runs]) for name in runs[0]}
    return Case(trace, workload, counts, scores)


def compare(deployments: Mapping[int, Deployment], first_seed: int = 0) -> list[Case]:
    """Run every trace under every condition. `deployments` are by MinSize."""
    return [
        run_case(trace, workload, counts, deployments[trace.min_size], first_seed)
        for trace, workload, counts in product(TRACES, WORKLOADS, COUNTS)
    ]


def verdicts(cases: Sequence[Case]) -> list[Row]:
    rows = []
    for case in cases:
        if ours := case.ours.seconds_to_capacity:
            theirs, name = case.quickest_alarm
            what = f"Simulated {case}: time to capacity"
            ratio = theirs / ours
            rows.append(
                Row(what, f"{ours:.0f} s", f"{theirs:.0f} s ({name})", ratio, "2x", ratio >= 2)
            )
    beaten = [f"{', '.join(case.better_on_both)}: {case}" for case in cases if case.better_on_both]
    what = "Simulated cases with a peer better on both wait and cost"
    rows.append(
        Row(what, f"{len(beaten)} of {len(cases)}", "; ".join(beaten), None, "0", not beaten)
    )
    tied = sum(case.ours.p95_wait in case.cheaper.values() for case in cases)
    what = "Simulated cases with a peer cheaper at the same wait, in whole seconds"
    rows.append(Row(what, f"{tied} of {len(cases)}"))
    cut = sum(case.ours.interrupted for case in cases)
    rows.append(Row("Simulated jobs interrupted", str(cut), target="0", met=not cut))
    return rows
