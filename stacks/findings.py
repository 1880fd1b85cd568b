"""What a synth tells its user: errors, warnings, and our exceptions to the checkers' rules."""

from typing import Any

from aws_cdk import Acknowledgment, Annotations, CfnResource, Stack, Validations
from constructs import IConstruct


class TierError(ValueError):
    """The options are valid, but the tier cannot be built. The message says what to change."""


def warn(construct: IConstruct, code: str, message: str) -> None:
    Annotations.of(construct).add_warning_v2(f"beanpole:{code}", message)


def accept(construct: IConstruct, rule: str, reason: str) -> None:
    """Make an exception to the AwsSolutions pack, so that its users see only their own findings."""
    Validations.of(construct).acknowledge(Acknowledgment(id=f"AwsSolutions-{rule}", reason=reason))


def accept_wildcard(construct: IConstruct, resource: str, reason: str) -> None:
    """cdk-nag wants each wildcard named, with the parts known at deploy time in angle brackets."""
    accept(construct, f"IAM5[Resource::{_spelled(Stack.of(construct).resolve(resource))}]", reason)


def accept_repeated_dependency(resource: CfnResource) -> None:
    """cfn-lint objects to a DependsOn that a Ref implies, as the CDK writes for a construct."""
    resource.add_metadata("cfn-lint", {"config": {"ignore_checks": ["W3005"]}})


def _spelled(value: Any) -> str:
    match value:
        case {"Fn::Join": [separator, parts]}:
            return str(separator).join(map(_spelled, parts))
        case {"Ref": name}:
            return f"<{name}>"
    return str(value)
