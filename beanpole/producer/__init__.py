"""Puts jobs on a tier's queue. Needs only boto3."""

from beanpole.producer.message import InvalidMessage, Message
from beanpole.producer.producer import Producer
from beanpole.producer.results import Receipt, SendError, Unsent

__all__ = ["InvalidMessage", "Message", "Producer", "Receipt", "SendError", "Unsent"]
