"""From typing `beanpole dev` until the job that `beanpole send --local` queues is done."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.report import Row

ROOT = Path(__file__).parent.parent
BEANPOLE = Path(sys.executable).with_name("beanpole")
RUNS = 5
TARGET_SECONDS = 5


def measure() -> list[Row]:
    with tempfile.TemporaryDirectory() as state:
        environment = os.environ | {"BEANPOLE_STATE_DIR": state}
        first, *others = (_seconds(environment) for _ in range(1 + RUNS))
    later = median(others)
    return [
        Row(
            "`beanpole dev`, to the first job done",
            f"{later:.1f} s; the very first start {first:.1f} s",
            target=f"{TARGET_SECONDS} s",
            met=later <= TARGET_SECONDS,
        )
    ]


def _seconds(environment: dict[str, str]) -> float:
    start = time.perf_counter()
    with subprocess.Popen(
        [BEANPOLE, "dev"], cwd=ROOT, env=environment, stdout=subprocess.PIPE, text=True
    ) as dev:
        assert dev.stdout
        try:
            for line in dev.stdout:
                if line.startswith("Send a job"):
                    send = [str(BEANPOLE), "send", "--local", "{}"]
                    subprocess.run(send, env=environment, check=True, capture_output=True)
                elif " done " in line:
                    return time.perf_counter() - start
        finally:
            dev.terminate()
            dev.communicate()
    raise RuntimeError("beanpole dev ended before a job was done")
