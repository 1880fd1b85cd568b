"""The real daemon, as a child process."""

import json
import signal
import subprocess
import sys

from tests.support.waiting import eventually

SQSD = "aws:elasticbeanstalk:sqsd"


class Daemon:
    def __init__(self, folder, environment, arguments, *, sqsd=(), options=(), tasks=None):
        folder.mkdir()
        settings = {SQSD: dict(sqsd), "beanpole:daemon": {"PollSeconds": 1}} | dict(options)
        (folder / "options.json").write_text(json.dumps({"option_settings": settings}))
        arguments = [*arguments, "--options", folder / "options.json"]
        if tasks is not None:
            (folder / "cron.yaml").write_text(json.dumps({"version": 1, "cron": tasks}))
            arguments += ["--cron", folder / "cron.yaml"]
        self.output = folder / "output.log"
        with self.output.open("wb") as output:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "beanpole", "daemon", *map(str, arguments)],
                env=environment,
                stdout=output,
                stderr=output,
            )

    def events(self, event, **wanted):
        lines = self.output.read_text().split("\n")[:-1]
        assert all(line.startswith("{") for line in lines), "\n".join(lines[-40:])
        wanted["event"] = event
        return [record for record in map(json.loads, lines) if wanted.items() <= record.items()]

    def wait_for(self, event, count=1, **wanted):
        return eventually(lambda: len(found := self.events(event, **wanted)) >= count and found)

    def signal(self, number=signal.SIGTERM):
        self.process.send_signal(number)

    def stop(self):
        self.signal()
        assert self.process.wait(90) == 0, self.output.read_text()[-3000:]

    def kill(self):
        self.process.kill()
        self.process.wait()
