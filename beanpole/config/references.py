"""CloudFormation references in option values."""

from collections.abc import Mapping
from enum import Enum


class Reference(Enum):
    QUEUE_URL = "AWSEBWorkerQueue"
    QUEUE_NAME = "AWSEBWorkerQueue.QueueName"
    QUEUE_ARN = "AWSEBWorkerQueue.Arn"
    DLQ_URL = "AWSEBWorkerDeadLetterQueue"
    DLQ_NAME = "AWSEBWorkerDeadLetterQueue.QueueName"
    DLQ_ARN = "AWSEBWorkerDeadLetterQueue.Arn"
    REGION = "AWS::Region"
    ACCOUNT = "AWS::AccountId"


EnvValue = str | tuple[str | Reference, ...]
"""Plain text, or the parts of a value that holds references."""


def resolve(value: EnvValue, references: Mapping[Reference, str]) -> str:
    if isinstance(value, str):
        return value
    return "".join(part if isinstance(part, str) else references[part] for part in value)
