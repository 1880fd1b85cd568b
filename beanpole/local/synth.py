"""Prints the template of a tier's queues and table, given its options as JSON."""

import json
import sys

from aws_cdk import App, BootstraplessSynthesizer, CfnOutput, Stack

from beanpole.config import load
from beanpole.stacks.leader import LeaderTable
from beanpole.stacks.queue import WorkerQueue


def main() -> None:
    app = App(analytics_reporting=False)
    stack = Stack(app, "Dev", synthesizer=BootstraplessSynthesizer())
    queues = WorkerQueue(stack, "Queues", options=load(options=json.loads(sys.argv[1])).options)
    assert queues.dead_letter_queue
    CfnOutput(stack, "QueueUrl", value=queues.queue.queue_url)
    CfnOutput(stack, "DeadLetterQueueUrl", value=queues.dead_letter_queue.queue_url)
    CfnOutput(stack, "LeaderTableName", value=LeaderTable(stack, "Leader").table.table_name)
    json.dump(app.synth().stacks[0].template, sys.stdout)


if __name__ == "__main__":
    main()
