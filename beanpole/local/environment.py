"""The one place that keeps AWS clients on loopback, and away from the user's credentials."""

import os
from collections.abc import Mapping
from pathlib import Path

REGION = "us-east-1"
ACCOUNT = "000000000000"
_LEADS_TO_AWS = (
    *("AWS_ACCESS_KEY", "AWS_SECRET_KEY", "AWS_SESSION_TOKEN", "AWS_SECURITY_TOKEN"),
    *("AWS_PROFILE", "AWS_DEFAULT_PROFILE", "AWS_ENDPOINT_URL", "AWS_IGNORE_CONFIGURED"),
    "AWS_BEARER_TOKEN",
)


def loopback_environment(endpoint: str, scratch: Path) -> dict[str, str]:
    """Return this process's environment, with every AWS setting replaced by a local one."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("AWS_", "CDK_"))}
    return (
        inherited
        | _local_settings(endpoint)
        | {
            "CDK_DISABLE_CLI_TELEMETRY": "true",
            "CDK_DISABLE_VERSION_CHECK": "true",
            "CDK_HOME": str(scratch / "cdk-home"),  # The CLI caches the account id there.
        }
    )


def kept_on_loopback(variables: Mapping[str, str], endpoint: str) -> dict[str, str]:
    """Return an application's variables, less the real keys and endpoints that they may hold."""
    harmless = {k: v for k, v in variables.items() if not k.startswith(_LEADS_TO_AWS)}
    return harmless | _local_settings(endpoint)


def _local_settings(endpoint: str) -> dict[str, str]:
    theirs = (os.environ.get("no_proxy") or os.environ.get("NO_PROXY") or "").split(",")
    direct = ",".join(dict.fromkeys(filter(None, ["localhost", "127.0.0.1", *theirs])))
    return {
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_REGION": REGION,
        "AWS_DEFAULT_REGION": REGION,
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ENDPOINT_URL_S3": endpoint,
        "BOTO_CONFIG": os.devnull,
        "NO_PROXY": direct,
        "no_proxy": direct,
    }
