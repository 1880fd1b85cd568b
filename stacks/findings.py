"""What a synth tells its user: errors, warnings, and our exceptions to cdk-nag's rules."""

from aws_cdk import Acknowledgment, Annotations, Validations
from constructs import IConstruct


class TierError(ValueError):
    """The options are valid, but the tier cannot be built. The message says what to change."""


def warn(construct: IConstruct, code: str, message: str) -> None:
    Annotations.of(construct).add_warning_v2(f"beanpole:{code}", message)


def accept(construct: IConstruct, rule: str, reason: str) -> None:
    """Make an exception to the AwsSolutions pack, so that its users see only their own findings."""
    Validations.of(construct).acknowledge(Acknowledgment(id=f"AwsSolutions-{rule}", reason=reason))
