"""Gathers a worker's files into one configuration."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import yaml

from beanpole.config import option as ns
from beanpole.config.config import Config
from beanpole.config.kinds import InvalidValue
from beanpole.config.options import Options
from beanpole.config.problems import ConfigError, Location, Report
from beanpole.config.table import NAMESPACES
from beanpole.config.task import Task

StrPath = str | PathLike[str]


def load(
    app: StrPath | None = None,
    *,
    options: StrPath | Mapping[str, Mapping[str, Any]] | None = None,
    cron: StrPath | Sequence[Task] | None = None,
    region: str | None = None,
    account: str | None = None,
) -> Config:
    def find(name: str) -> Path | None:
        return Path(app, name) if app and Path(app, name).is_file() else None

    options = find("options.yaml") if options is None else options
    cron = find("cron.yaml") if cron is None else cron
    if isinstance(options, str | PathLike):
        options = yaml.safe_load(Path(options).read_bytes())["option_settings"]
    if isinstance(cron, str | PathLike):
        cron = [Task(**task) for task in yaml.safe_load(Path(cron).read_bytes())["cron"] or ()]
    report, given = Report(), {}
    free: dict[str, dict[str, str]] = {ns.VARIABLES: {}, ns.SECRETS: {}}
    assert not isinstance(options, str | PathLike)
    for namespace, settings in (options or {}).items():
        for name, value in settings.items():
            text = ",".join(value) if isinstance(value, list | tuple) else str(value)
            if namespace in free:
                free[namespace][name] = text
                continue
            option = NAMESPACES[namespace][name]
            try:
                given[option] = text if "${Token[" in text else option.kind.parse(text)
            except InvalidValue as bad:
                report.error(Location("options"), bad.code, f"{name} is {text}; it must be {bad}")
    if report.problems:
        raise ConfigError(report.problems)
    procfile = find("Procfile")
    lines = [line.partition(":") for line in procfile.read_text().splitlines()] if procfile else []
    return Config(
        Options(given, environment=free[ns.VARIABLES], environment_secrets=free[ns.SECRETS]),
        tuple(cron or ()),
        port=int(free[ns.VARIABLES].get("PORT", 80)),
        processes={name: command.strip() for name, _, command in lines if command},
    )
