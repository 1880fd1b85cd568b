"""A CDK app that holds the CDK's own queue worker, with the cluster that it needs."""

from aws_cdk import App, Stack
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_ecs as ecs
from aws_cdk import aws_ecs_patterns as patterns

app = App()
stack = Stack(app, "Peer")
cluster = ecs.Cluster(stack, "Cluster", vpc=ec2.Vpc(stack, "Vpc", max_azs=2))
cluster.add_capacity("Instances", instance_type=ec2.InstanceType("t3.small"), max_capacity=4)
patterns.QueueProcessingEc2Service(
    stack,
    "Worker",
    cluster=cluster,
    image=ecs.ContainerImage.from_registry("worker"),
    memory_limit_mib=512,
)
app.synth()
