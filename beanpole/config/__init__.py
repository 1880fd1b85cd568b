"""Option files and cron.yaml, read and checked without AWS or the CDK."""

from beanpole.config.config import Config
from beanpole.config.loader import Result, check, load
from beanpole.config.option import Option
from beanpole.config.options import CPU_METRIC, QUEUE_METRIC, Options
from beanpole.config.problems import ConfigError, Problem
from beanpole.config.references import EnvValue, Reference, resolve
from beanpole.config.schedule import Schedule
from beanpole.config.table import TABLE
from beanpole.config.task import Task
from beanpole.config.values import HealthCheck, ScheduledAction

__all__ = [
    "CPU_METRIC",
    "QUEUE_METRIC",
    "TABLE",
    "Config",
    "ConfigError",
    "EnvValue",
    "HealthCheck",
    "Option",
    "Options",
    "Problem",
    "Reference",
    "Result",
    "Schedule",
    "ScheduledAction",
    "Task",
    "check",
    "load",
    "resolve",
]
