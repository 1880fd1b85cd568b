"""`python -m benchmarks.scaling` prints the tables of docs/scaling.md, and redraws its plot."""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.report import markdown
from benchmarks.scaling.comparison import WORKLOADS, Case, compare, run_rules, verdicts
from benchmarks.scaling.plot import svg
from benchmarks.scaling.tier import Deployment
from benchmarks.scaling.traces import TRACES
from benchmarks.scaling.world import Conditions

PLOT = Path(__file__).parents[2] / "docs/scaling.svg"


def table(heading: str, cases: Sequence[Case]) -> Iterator[str]:
    names = list(cases[0].scores)
    yield f"| {heading} | {' | '.join(names)} |"
    yield "|---" * (len(names) + 1) + "|"
    for case in cases:
        cells = []
        for name, score in case.scores.items():
            cell = f"{score.p95_wait} / {score.instance_hours:.1f}"
            cells.append(f"**{cell}**" if name in case.better_on_both else cell)
        yield f"| {case.trace.name}, {case.counts} | {' | '.join(cells)} |"
    # An idle fleet that a message wakes has not flapped.
    steady = [case for case in cases if case.trace.min_size]
    flaps = (f"{sum(case.scores[name].flaps for case in steady):.0f}" for name in names)
    yield f"| *flaps* | {' | '.join(flaps)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="other arrivals; the plot is kept")
    seed = parser.parse_args().seed
    deployments = {size: Deployment.synthesize(size) for size in (0, 1)}
    if not seed:
        burst = TRACES[0]
        runs = run_rules(burst, Conditions(WORKLOADS["CPU-bound"]), deployments[1], seed)
        PLOT.write_text(svg("Simulation: a burst of CPU-bound jobs, fresh counts", burst, runs))

    cases = compare(deployments, seed)
    print(*markdown(verdicts(cases)), sep="\n")
    for workload in WORKLOADS:
        print("", *table(workload, [c for c in cases if c.workload == workload]), sep="\n")


if __name__ == "__main__":
    main()
