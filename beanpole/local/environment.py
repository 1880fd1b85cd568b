"""The one place that keeps AWS clients on loopback, and away from the user's credentials."""

import os
from pathlib import Path

REGION = "us-east-1"


def loopback_environment(endpoint: str, scratch: Path) -> dict[str, str]:
    """Return this process's environment, with every AWS setting replaced by a local one."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("AWS_", "CDK_"))}
    direct = ",".join(filter(None, ["localhost,127.0.0.1", os.environ.get("NO_PROXY")]))
    return inherited | {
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
        "CDK_DISABLE_CLI_TELEMETRY": "true",
        "CDK_DISABLE_VERSION_CHECK": "true",
        "CDK_HOME": str(scratch / "cdk-home"),  # The CLI caches the account id there.
        "NO_PROXY": direct,
        "no_proxy": direct,
    }
