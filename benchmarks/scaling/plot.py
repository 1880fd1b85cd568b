"""Draws one run of each rule as an SVG of small charts on shared scales."""

from collections.abc import Iterator, Mapping, Sequence

from benchmarks.scaling.traces import CALM, MAX_SIZE, MINUTE, Trace
from benchmarks.scaling.world import Result

LEFT, TOP, WIDTH, HEIGHT, GAP = 150, 78, 300, 54, 16
MOST_WAITING = 3000
OURS, THEIRS, LOAD = "#1a7f37", "#3b5b92", "#e3e3e3"


def svg(title: str, trace: Trace, runs: Mapping[str, Result]) -> str:
    second = LEFT + WIDTH + 60
    bottom = TOP + len(runs) * (HEIGHT + GAP)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {second + WIDTH + 20} {bottom + 30}"'
        ' font-family="sans-serif" font-size="11" fill="#333">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="12" y="24" font-size="15" font-weight="bold">{title}</text>',
        _text(LEFT, TOP - 16, "Instances in service (grey: the load)"),
        _text(second, TOP - 16, f"Messages waiting (cut off at {MOST_WAITING:,})"),
    ]
    for row, (name, run) in enumerate(runs.items()):
        y, colour = TOP + row * (HEIGHT + GAP), THEIRS if row else OURS
        load = [trace.load(now - run.onset + CALM) for now in range(trace.seconds)]
        parts += [
            f'<text x="12" y="{y + 24}" font-size="13" font-weight="bold">{name}</text>',
            _text(12, y + 40, f"{run.instance_hours:.1f} instance-hours"),
            f'<polygon fill="{LOAD}" points="{LEFT},{y + HEIGHT} '
            f'{_points(LEFT, y, load, MAX_SIZE)} {LEFT + WIDTH},{y + HEIGHT}"/>',
            *_chart(LEFT, y, run.in_service, MAX_SIZE, colour),
            *_chart(second, y, run.waiting, MOST_WAITING, colour),
        ]
    for x in (LEFT, second):
        for now in range(0, trace.seconds + 1, 20 * MINUTE):
            parts.append(_text(x + WIDTH * now // trace.seconds, bottom, now // MINUTE, "middle"))
        parts.append(_text(x + WIDTH // 2, bottom + 16, "minutes", "middle"))
    return "\n".join([*parts, "</svg>", ""])


def _chart(x: int, y: int, values: Sequence[float], most: int, colour: str) -> Iterator[str]:
    yield f'<path d="M{x} {y}v{HEIGHT}h{WIDTH}" fill="none" stroke="#aaa"/>'
    yield _text(x - 4, y + 8, f"{most:,}", "end")
    yield _text(x - 4, y + HEIGHT, 0, "end")
    points = _points(x, y, values, most)
    yield f'<polyline fill="none" stroke="{colour}" stroke-width="1.6" points="{points}"/>'


def _points(x: int, y: int, values: Sequence[float], most: int) -> str:
    """One point for each pixel, less those inside a flat stretch."""
    samples = [values[i * (len(values) - 1) // WIDTH] for i in range(WIDTH + 1)]
    return " ".join(
        f"{x + i},{y + HEIGHT * (1 - min(value, most) / most):.1f}"
        for i, value in enumerate(samples)
        if i in (0, WIDTH) or not samples[i - 1] == value == samples[i + 1]
    )


def _text(x: int, y: int, text: object, anchor: str = "start") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{text}</text>'
