"""What `beanpole dev` is to run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from beanpole.config import Task


@dataclass(frozen=True)
class Plan:
    """An application's folder and files. The other fields are filled only from a CDK app."""

    app: Path
    options: Path | Mapping[str, Mapping[str, Any]] | None = None
    cron: Path | Sequence[Task] | None = None
    templates: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """By stack name, in the order to deploy them. The tier is in the last."""
    tier_outputs: Mapping[str, str] = field(default_factory=dict)
    """The keys there of the tier's outputs. Empty if its queue is not made by the app."""
    variables: Mapping[str, str] = field(default_factory=dict)
    variable_outputs: Mapping[str, str] = field(default_factory=dict)
    """The keys of the outputs that hold the variables which only a deploy settles."""
    secrets: Sequence[str] = ()
