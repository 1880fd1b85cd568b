"""Other kinds of application, and those that cannot start."""

import pytest

from tests.boot.instance import WORKER, Instance, options_with
from tests.boot.metadata import INSTANCE_ID
from tests.stacks.account import ACCOUNT
from tests.stacks.tiers import (
    APPLICATION,
    HOSTILE,
    SAMPLE,
    SECRETS,
    VARIABLES,
    synthesize,
    write_files,
)
from tests.support.waiting import eventually

pytestmark = [pytest.mark.boot, pytest.mark.timeout(1200)]

CODE = (WORKER / "application.py").read_text()
# gunicorn listens all the while, so a connection alone would pass for health.
SLOWLY_BROKEN = "import time\ntime.sleep(5)\nimport absent\n"
IMAGE = f"{ACCOUNT}.dkr.ecr.us-east-1.amazonaws.com/team/worker:1"
MISSING = f"arn:aws:ssm:us-east-1:{ACCOUNT}:parameter/missing"


def test_the_sample_worker_does_a_job(image, tmp_path):
    tier = synthesize(tmp_path / "out", SAMPLE, options=options_with({}))
    with Instance(image, tmp_path) as instance:
        instance.boot(tier)
        job = instance.send()
        eventually(lambda: f"hello, '{job.name}'" in instance.logs("app/web"))
        eventually(lambda: instance.depth() == (0, 0))
        assert instance.signals()[0][-1] == "SUCCESS"


def test_every_process_of_a_procfile_runs_and_the_build_comes_first(image, tmp_path):
    procfile = "clock: echo \"100% '$PORT'\" && sleep infinity\nweb: ./built --port 5000\n"
    app = write_files(tmp_path / "app", {"Procfile": procfile, "main.py": CODE})
    build = "printf '#!/bin/sh\\nexec python3 main.py\\n' >built && chmod +x built"
    options = options_with({APPLICATION: {"BuildCommand": build}})
    tier = synthesize(tmp_path / "out", app, options=options)
    with Instance(image, tmp_path) as instance:
        instance.boot(tier)
        assert instance.work()["port"] == "5000"
        eventually(lambda: "100% '5100'" in instance.logs("app/clock"))


def test_an_image_is_pulled_from_ecr_and_run_without_root(image, tmp_path):
    """Docker itself is a stand-in here."""
    options = {APPLICATION: {"Image": IMAGE}, VARIABLES: {"LINES": HOSTILE["LINES"]}}
    tier = synthesize(tmp_path / "out", WORKER, options=options_with(options))
    with Instance(image, tmp_path) as instance:
        write_files(instance.machine.files, {"opt/image/application.py": CODE})
        instance.boot(tier)
        assert instance.work()["environment"]["LINES"] == HOSTILE["LINES"]
        machine = instance.machine
        login, pull, _, run = machine.run("journalctl", "-ocat", "-tdocker-call").splitlines()
        assert login == f"login --username=AWS --password-stdin {IMAGE.partition('/')[0]}"
        assert pull == f"pull --quiet {IMAGE}"
        user = ":".join(machine.run("id", which, "webapp") for which in ("-u", "-g"))
        assert {f"--user={user}", "--cap-drop=ALL", "--env=LINES", IMAGE} <= set(run.split())
        assert [call for call in instance.calls() if not call["allowed"]] == []


@pytest.mark.parametrize(
    ("files", "options", "stream", "cause"),
    [
        ({"application.py": SLOWLY_BROKEN}, {}, "app/web", "No module named 'absent'"),
        ({}, {APPLICATION: {"BuildCommand": "absent\ntrue"}}, "build", "absent: command not found"),
        ({}, {SECRETS: {"KEY": MISSING}}, "app/web", f"cannot read KEY from {MISSING}"),
    ],
    ids=["crash", "build", "secret"],
)
def test_a_broken_application_reports_failure(image, tmp_path, files, options, stream, cause):
    app = write_files(tmp_path / "app", {"application.py": CODE} | files)
    tier = synthesize(tmp_path / "out", app, options=options_with(options))
    with Instance(image, tmp_path) as instance:
        instance.boot(tier, ends="failed")
        assert instance.completions("launch") == [("Test-Worker", INSTANCE_ID, "ABANDON")]
        assert [status for *_, status in instance.signals()] == ["FAILURE"]
        assert cause in instance.logs(stream)
        assert "Boot failed" in instance.logs("boot")
        assert instance.calls("sqs:ReceiveMessage") == []

        # It does not hold up the rollback for the termination hook's whole timeout.
        instance.metadata.terminate()
        eventually(lambda: instance.completions("termination"))
