"""An Elastic Beanstalk worker tier as AWS CDK code that you own."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from beanpole.producer import InvalidMessage, Message, Producer, Receipt, SendError, Unsent

__all__ = ["InvalidMessage", "Message", "Producer", "Receipt", "SendError", "Unsent"]


def __getattr__(name: str) -> Any:
    # On first use, so that `beanpole validate` never pays for boto3.
    if name in __all__:
        return getattr(importlib.import_module("beanpole.producer"), name)
    raise AttributeError(f"module 'beanpole' has no attribute {name!r}")
