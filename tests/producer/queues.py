from urllib.parse import urlsplit


def through(server, url):
    """Return the same queue's URL on another loopback server."""
    return f"http://127.0.0.1:{server.port}{urlsplit(url).path}"


def take_all(sqs, url):
    """Receive and delete everything, in the queue's order."""
    taken = []
    while batch := sqs.receive_message(
        QueueUrl=url,
        MaxNumberOfMessages=10,
        MessageAttributeNames=["All"],
        MessageSystemAttributeNames=["All"],
    ).get("Messages"):
        entries = [{"Id": m["MessageId"], "ReceiptHandle": m["ReceiptHandle"]} for m in batch]
        sqs.delete_message_batch(QueueUrl=url, Entries=entries)
        taken += batch
    return taken


def bodies(messages):
    return [message["Body"] for message in messages]


def by_group(messages):
    groups = {}
    for message in messages:
        groups.setdefault(message["Attributes"]["MessageGroupId"], []).append(message["Body"])
    return groups
