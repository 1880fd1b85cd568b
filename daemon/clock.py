"""The time of day as AWS has it, so that a wrong local clock moves no tick and expires no job."""

import time
from collections.abc import Callable


class AwsClock:
    def __init__(self, local: Callable[[], float] = time.time) -> None:
        self.local = local
        self._offset = 0.0

    def now(self) -> float:
        return self.local() + self._offset

    def observe(self, date: float, *, asked_at: float) -> None:
        """Take in the Date of an answer that has just come, to a request of local time `asked_at`.

        The header is cut to the second and was written at some point between the two, so it gives
        bounds. An offset within them stays: a good clock is left alone, however slow the call.
        """
        lowest, highest = date - self.local(), date + 1 - asked_at
        self._offset = min(max(self._offset, lowest), highest)
