import json
import uuid


def create_queues(sqs, *, fifo=False, max_receives=10):
    """Return the URLs of a new queue and of its DLQ."""
    name, suffix = uuid.uuid4().hex, ".fifo" if fifo else ""
    kind = {"FifoQueue": "true"} if fifo else {}
    dead = sqs.create_queue(QueueName=f"{name}-dlq{suffix}", Attributes=kind)["QueueUrl"]
    described = sqs.get_queue_attributes(QueueUrl=dead, AttributeNames=["QueueArn"])
    arn = described["Attributes"]["QueueArn"]
    policy = json.dumps({"deadLetterTargetArn": arn, "maxReceiveCount": max_receives})
    queue = sqs.create_queue(QueueName=name + suffix, Attributes=kind | {"RedrivePolicy": policy})
    return queue["QueueUrl"], dead


def depth(sqs, url):
    """Return how many messages are waiting, and how many are in flight."""
    counts = sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["All"])["Attributes"]
    return (
        int(counts["ApproximateNumberOfMessages"]),
        int(counts["ApproximateNumberOfMessagesNotVisible"]),
    )
