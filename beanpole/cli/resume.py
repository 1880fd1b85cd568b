"""`beanpole resume`: take messages again."""

import argparse
from datetime import UTC, datetime

from beanpole.cli.operating import add_tier_arguments, operation
from beanpole.cli.terminal import duration, print_json, say
from beanpole.operations.pausing import resume
from beanpole.operations.tier import Tier


def configure(parser: argparse.ArgumentParser) -> None:
    add_tier_arguments(parser)


@operation
def run(tier: Tier, args: argparse.Namespace) -> int:
    ended = resume(tier)
    if args.format == "json":
        print_json({"paused": None, "was_paused": ended})
    elif ended:
        lasted = duration(max(0, (datetime.now(UTC) - ended.since).total_seconds()))
        say(f"Resumed after {lasted}. Within 30 s every daemon takes messages again.")
    else:
        say("The tier was not paused.")
    return 0
