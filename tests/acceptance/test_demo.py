import subprocess
import sys
from pathlib import Path

DEMO = Path(__file__).parents[2] / "examples/demo.py"


def test_the_demo_shows_what_became_of_each_message():
    done = subprocess.run([sys.executable, DEMO], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    opening, _, ending = done.stdout.partition("What became of each")
    assert "stand in for" in opening
    assert ending.count("done, and deleted from the queue") == 4
    assert "periodic task backup-job" in ending
    assert "in the dead-letter queue after 3 tries" in ending
    assert "npx cdk deploy" in ending
