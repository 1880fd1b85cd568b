"""How many instances the queue calls for."""

import math

from beanpole.config import Options

UNMEASURED_JOB_SECONDS = 1.0
"""A guess for a fleet that has run nothing yet. Its first instance corrects it within seconds."""

FULL = 0.9
"""The share of slots in use at which a FIFO backlog is taken to be waiting for slots."""


def needed_instances(
    *,
    waiting: int,
    in_flight: int,
    slots: int,
    job_seconds: float | None,
    desired: int,
    options: Options,
    fifo: bool = False,
) -> int:
    """Return the fleet size at which no message now in the queue waits past TargetWait.

    `slots` is one instance's. The answer may be below `desired`; the leader never acts on that.
    """
    fleet_slots = desired * slots
    # Anything in flight beyond the slots is waiting out a retry, or on an instance that is leaving.
    running = min(in_flight, fleet_slots)
    if fifo and running < FULL * fleet_slots:
        return desired  # Whatever waits, waits for its message group, which no instance can help.
    seconds = UNMEASURED_JOB_SECONDS if job_seconds is None else job_seconds
    jobs_per_slot = max(1.0, options.target_wait / max(seconds, 0.001))
    return math.ceil((waiting + running) / jobs_per_slot / slots)
