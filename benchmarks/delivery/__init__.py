"""The daemon beside mq-bridge and sqs-consumer, each at the best of several settings."""

import random
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

from beanpole.local.emulator import Emulator
from benchmarks.delivery.servers import Load
from benchmarks.delivery.trial import Bench, Command, Result, beanpole, mq_bridge, sqs_consumer
from benchmarks.report import Row

RUNS = 3


def measure() -> list[Row]:
    with tempfile.TemporaryDirectory() as scratch, Emulator(Path(scratch)) as emulator:
        bench = Bench(emulator, Path(scratch))
        peers = _tuned(bench)
        parts = (_throughput, _memory, _slots, _arrivals, _untuned)
        return [row for part in parts for row in part(bench, peers)]


def _tuned(bench: Bench) -> dict[str, Command]:
    settings = {
        "mq-bridge": [mq_bridge(routes) for routes in (10, 20, 50, 100)],
        "sqs-consumer": [sqs_consumer(consumers) for consumers in (20, 50, 100)],
    }
    return {
        name: max(commands, key=lambda command: bench.run(command, Load(), seconds=3).rate)
        for name, commands in settings.items()
    }


def _race(
    bench: Bench, ours: Command, peers: dict[str, Command], load: Load, runs: int = 1, **how: Any
) -> tuple[Result, dict[str, Result]]:
    """Take turns, and keep each one's median run."""
    entrants = {"": ours} | peers
    rounds = [{n: bench.run(c, load, **how) for n, c in entrants.items()} for _ in range(runs)]
    results = {
        name: sorted((each[name] for each in rounds), key=lambda result: result.rate)[runs // 2]
        for name in entrants
    }
    return results.pop(""), results


def _rate_row(what: str, ours: Result, peers: dict[str, Result], goal: float = 0) -> Row:
    name, best = max(peers.items(), key=lambda item: item[1].rate)
    ratio = ours.rate / best.rate
    target, met = (f"{goal}x", ratio >= goal) if goal else ("", None)
    return Row(what, f"{ours.rate:,.0f}/s", f"{best.rate:,.0f}/s, {name}", ratio, target, met)


def _throughput(bench: Bench, peers: dict[str, Command]) -> Iterator[Row]:
    ours, theirs = _race(bench, beanpole(), peers, Load(), RUNS)
    yield _rate_row("No-op jobs, 100 connections", ours, theirs, goal=3)
    logged, _ = _race(bench, beanpole("info"), {}, Load(), RUNS)
    yield _rate_row("The same, with our default line for each job", logged, theirs)
    yield _rate_row("The same, over TLS", *_race(bench, beanpole(), peers, Load(), RUNS, tls=True))

    name, least = min(theirs.items(), key=lambda item: item[1].cpu_microseconds)
    mine, best = ours.cpu_microseconds, least.cpu_microseconds
    yield Row(
        "Daemon CPU a message",
        f"{mine:.0f} µs",
        f"{best:.0f} µs, {name}",
        best / mine,
        "below",
        mine < best,
    )
    shares = [result.server_cpu_seconds / result.seconds for result in (ours, *theirs.values())]
    yield Row(
        "Load source's use of its core",
        f"{shares[0]:.0%}",
        f"{max(shares[1:]):.0%}",
        target="not the limit",
        met=max(shares) < 0.9,
    )
    fewest = min(result.calls for result in theirs.values())
    yield Row(
        "SQS calls a message, backlog",
        f"{ours.calls:.3f}",
        f"{fewest:.3f}",
        None,
        "0.21",
        ours.calls <= 0.21,
    )


def _memory(bench: Bench, peers: dict[str, Command]) -> Iterator[Row]:
    rate = bench.run(beanpole(), Load()).rate
    long = bench.run(beanpole(), Load(), seconds=1.2e6 / rate)
    name, least = min(
        ((name, max(bench.run(command, Load()).megabytes)) for name, command in peers.items()),
        key=lambda item: item[1],
    )
    most = max(long.megabytes)
    yield Row(
        "Daemon memory",
        f"{most:.0f} MB",
        f"{least:.0f} MB, {name}",
        least / most,
        "70 MB",
        most < 70,
    )
    yield _growth(f"Memory over {long.counts.posts:,} messages", long, "flat", 1.03)
    large = bench.run(beanpole(), Load(body_bytes=1024 * 1024), seconds=30)
    yield _growth("Memory over 30 s of 1 MiB messages", large, "bounded", 1.25)


def _growth(what: str, result: Result, target: str, allowed: float) -> Row:
    third = len(result.megabytes) // 3
    first, last = median(result.megabytes[:third]), median(result.megabytes[-third:])
    figures = f"{first:.0f} MB, then {last:.0f} MB; peak {max(result.megabytes):.0f} MB"
    return Row(what, figures, target=target, met=last < first * allowed)


def _uneven(dice: random.Random) -> float:
    return 2 if dice.random() < 0.05 else 0.02


def _slots(bench: Bench, peers: dict[str, Command]) -> Iterator[Row]:
    for what, job_seconds in (("100 ms", lambda _: 0.1), ("uneven", _uneven)):
        ours, theirs = _race(bench, beanpole(), peers, Load(job_seconds=job_seconds), seconds=8)
        busy = {
            n: r.counts.slot_seconds / r.seconds / 100 for n, r in ({"": ours} | theirs).items()
        }
        mine, name = busy.pop(""), max(busy, key=lambda name: busy[name])
        peer = f"{busy[name]:.1%}, {name}"
        yield Row(
            f"Slots busy, {what} jobs", f"{mine:.1%}", peer, mine / busy[name], "97%", mine >= 0.97
        )


def _arrivals(bench: Bench, _: dict[str, Command]) -> Iterator[Row]:
    # A batch waits for its slowest job, so here the peers do best with a receiver for each slot.
    peers = {"mq-bridge": mq_bridge(50), "sqs-consumer": sqs_consumer(50)}
    load = Load(job_seconds=_uneven, arrivals=250)
    ours, theirs = _race(bench, beanpole(), peers, load, connections=50, seconds=15)
    name, best = min(theirs.items(), key=lambda item: item[1].p99_milliseconds)
    mine, peer = ours.p99_milliseconds, best.p99_milliseconds
    what = "Enqueue to POST, p99, uneven jobs at 60% load"
    yield Row(what, f"{mine:.0f} ms", f"{peer:.0f} ms, {name}", peer / mine, "25 ms", mine < 25)
    yield _calls_row("250 single arrivals a second", ours, theirs, goal=2)
    trickle = _race(bench, beanpole(), peers, Load(arrivals=10), connections=50, seconds=15)
    yield _calls_row("10 single arrivals a second", *trickle)
    idle = bench.run(beanpole(), Load(arrivals=0), seconds=60).counts.calls[b"receivemessage"]
    yield Row("Polls in an idle minute", str(idle), target="6", met=idle <= 6)


def _calls_row(when: str, ours: Result, peers: dict[str, Result], goal: float = 0) -> Row:
    name, best = min(peers.items(), key=lambda item: item[1].calls)
    ratio = best.calls / ours.calls
    target, met = ("half", ratio >= goal) if goal else ("", None)
    figures = f"{ours.calls:.2f}", f"{best.calls:.2f}, {name}"
    return Row(f"SQS calls a message, {when}", *figures, ratio, target, met)


def _untuned(bench: Bench, peers: dict[str, Command]) -> Iterator[Row]:
    for what, load, connections in (
        ("64 KB bodies", Load(body_bytes=64_000), 100),
        ("1 MiB bodies", Load(body_bytes=1024 * 1024), 100),
        ("Ten attributes", Load(attributes=10), 100),
        ("FIFO, endless groups", Load(fifo=True), 100),
        ("One connection", Load(), 1),
    ):
        yield _rate_row(what, *_race(bench, beanpole(), peers, load, connections=connections))
