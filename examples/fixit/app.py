"""Fix It's infrastructure: a table of tasks, and a worker tier that writes to it."""

from pathlib import Path

from aws_cdk import App, CfnOutput, Stack
from aws_cdk import aws_dynamodb as dynamodb
from aws_cdk import aws_iam as iam

from beanpole.stacks import WorkerTier

app = App()
stack = Stack(app, "FixIt")

tasks = dynamodb.Table(
    stack,
    "Tasks",
    partition_key=dynamodb.Attribute(name="id", type=dynamodb.AttributeType.STRING),
    billing_mode=dynamodb.BillingMode.PAY_PER_REQUEST,
)
tier = WorkerTier(
    stack,
    "Worker",
    app=Path(__file__).with_name("worker"),
    environment={"TASKS_TABLE": tasks.table_name},
)
tasks.grant(tier, "dynamodb:PutItem")

# Attach this to whatever hosts web.py.
web = iam.ManagedPolicy(stack, "Web")
tier.grant_send_messages(web)
tasks.grant(web, "dynamodb:Scan")

CfnOutput(stack, "TasksTable", value=tasks.table_name)
CfnOutput(stack, "WebPolicy", value=web.managed_policy_arn)
app.synth()
