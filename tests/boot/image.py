"""The root filesystem that stands in for Amazon Linux 2023: Debian 12, with the same systemd."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

RELEASE = "bookworm"
HOST_TOOLS = {"debootstrap": "debootstrap", "systemd-nspawn": "systemd-container", "ip": "iproute2"}
CUSTOMIZE = """
export DEBIAN_FRONTEND=noninteractive
apt-get install --yes --quiet --no-install-recommends awscli curl dbus procps python3-venv unzip
apt-get clean
# As on Amazon Linux, the daemon's Python is not there until dnf installs it.
mv /usr/bin/python3.11 /usr/libexec/python3.11
ln --symbolic --force /usr/libexec/python3.11 /usr/bin/python3
systemctl mask console-getty.service apt-daily.timer apt-daily-upgrade.timer
"""


def root_filesystem():
    """Build it once, which takes a minute or two, and keep it in the user's cache."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "beanpole/boot"
    image = cache / hashlib.sha256((RELEASE + CUSTOMIZE).encode()).hexdigest()[:16]
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Every xdist worker asks at once.
        _install_host_tools()
        if not image.exists():
            _build(image)
    return image


def _build(image):
    with tempfile.TemporaryDirectory(dir=image.parent) as scratch:
        draft = Path(scratch, "root")
        # In a mount namespace, so that an interrupted build leaves nothing mounted.
        bootstrap = ["unshare", "--mount", "debootstrap", "--variant=minbase"]
        _run(*bootstrap, "--include=systemd-sysv", RELEASE, draft)
        _run("chroot", draft, "bash", "-ec", CUSTOMIZE)
        draft.rename(image)


def _install_host_tools():
    if missing := [package for tool, package in HOST_TOOLS.items() if not shutil.which(tool)]:
        _run("apt-get", "update", "--quiet")
        _run("apt-get", "install", "--yes", "--quiet", "--no-install-recommends", *missing)


def _run(*command):
    environment = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
    subprocess.run(command, check=True, stdin=subprocess.DEVNULL, env=environment)
