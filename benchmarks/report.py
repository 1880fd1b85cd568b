"""One measurement beside its peer's, and the table of them."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    what: str
    ours: str
    peer: str = ""
    ratio: float | None = None
    """How many times better ours is."""
    target: str = ""
    met: bool | None = None


def markdown(rows: Iterable[Row]) -> Iterable[str]:
    yield "| What | Beanpole | Peer | Ratio | Target | Met |"
    yield "|---|---|---|---|---|---|"
    for row in rows:
        ratio = "" if row.ratio is None else f"{row.ratio:.1f}x"
        met = {True: "yes", False: "**no**", None: ""}[row.met]
        yield f"| {row.what} | {row.ours} | {row.peer} | {ratio} | {row.target} | {met} |"
