"""The time of day as AWS has it, so that a wrong local clock moves no tick and expires no job."""

import time
from collections.abc import Callable
from email.utils import mktime_tz, parsedate_tz


class AwsClock:
    """Starts from the system's time and runs on the monotonic clock, which nobody can set."""

    def __init__(
        self, local: Callable[[], float] = time.monotonic, start: float | None = None
    ) -> None:
        self.local = local
        self._offset = (time.time() if start is None else start) - local()

    def now(self) -> float:
        return self.local() + self._offset

    def observe(self, date: str | None, *, asked_at: float) -> None:
        """Take in the Date of an answer that has just come, to a request of local time `asked_at`.

        The header is cut to the second and was written at some point between the two, so it gives
        bounds. An offset within them stays: a good clock is left alone, however slow the call.
        """
        if not (parsed := parsedate_tz(date or "")):
            return
        moment = mktime_tz(parsed)
        lowest, highest = moment - self.local(), moment + 1 - asked_at
        self._offset = min(max(self._offset, lowest), highest)
