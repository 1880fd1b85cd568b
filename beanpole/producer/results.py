"""What became of the messages given to a producer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from beanpole.producer.message import Message


@dataclass(frozen=True, slots=True)
class Receipt:
    """SQS has stored the message."""

    message_id: str
    job_id: str | None
    """None only if the message left no room for one, and none was required."""
    queue_url: str


@dataclass(frozen=True, slots=True)
class Unsent:
    """SQS did not acknowledge the message. If only the answer was lost, it was stored anyway."""

    index: int
    """Its position among the messages given."""
    message: Message
    """With its job id filled in, so that sending it again cannot make a second job."""
    reason: str


class SendError(Exception):
    """Some messages were not sent. `__cause__` is boto3's error, if a whole call failed."""

    def __init__(self, unsent: Sequence[Unsent], sent: Mapping[int, Receipt]) -> None:
        super().__init__(unsent, sent)
        self.unsent = unsent
        self.sent = sent

    def __str__(self) -> str:
        total = len(self.unsent) + len(self.sent)
        which = "the message was" if total == 1 else f"{len(self.unsent)} of {total} messages were"
        return f"{which} not sent: {self.unsent[0].reason}"
