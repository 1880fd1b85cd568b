"""The package as users get it: outside the checkout, from a wheel or from a git URL."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.daemon.servers import Server
from tests.support.queues import create_queues, depth
from tests.support.waiting import eventually

ROOT = Path(__file__).parents[2]
APP = """
from aws_cdk import App
from stacks.shop import Shop

app = App(outdir="out")
Shop(app, "Shop")
app.synth()
"""
SHOP = """
from aws_cdk import Stack
from beanpole.stacks import WorkerTier

class Shop(Stack):
    def __init__(self, scope, id):
        super().__init__(scope, id)
        WorkerTier(self, "Worker", app="worker")
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(venv, requirement):
    if not venv.exists():
        run("uv", "venv", "--python", sys.executable, venv)
    locked = ("--constraint", ROOT / "requirements.lock", "--reinstall-package", "beanpole")
    run("uv", "pip", "install", "--python", venv, *locked, requirement)
    return venv / "bin"


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree's package, as a git repository."""
    folder = tmp_path_factory.mktemp("repository")
    for name in ("beanpole", "daemon", "stacks"):
        shutil.copytree(ROOT / name, folder / name, symlinks=True)
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    alone = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull}
    who = ("-c", "user.name=test", "-c", "user.email=test@localhost")
    for arguments in (["init"], ["add", "."], [*who, "commit", "-m", "Package"]):
        run("git", *arguments, cwd=folder, env=alone)
    return folder


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run("uv", "build", "--wheel", "--python", sys.executable, "--out-dir", folder, repository)
    (built,) = folder.glob("*.whl")
    return built


@pytest.fixture(scope="module")
def cdk_venv(tmp_path_factory):
    """One for both sources, since Python takes long to compile the CDK."""
    return tmp_path_factory.mktemp("cdk") / "venv"


def test_the_wheel_holds_one_package_with_all_of_its_files(wheel, repository):
    with zipfile.ZipFile(wheel) as archive:
        names = {name for name in archive.namelist() if ".dist-info/" not in name}
    tracked = run("git", "ls-files", "beanpole", "daemon", "stacks", cwd=repository).splitlines()
    files = (name for name in tracked if not (repository / name).is_symlink())
    assert names == {f"beanpole/{name.removeprefix('beanpole/')}" for name in files}


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_app_with_its_own_stacks_folder_synthesizes_a_tier(
    source, wheel, repository, cdk_venv, tmp_path
):
    url = wheel.as_uri() if source == "wheel" else f"git+{repository.as_uri()}"
    programs = install(cdk_venv, f"beanpole[cdk] @ {url}")
    shutil.copytree(ROOT / "examples/worker", tmp_path / "worker")
    (tmp_path / "stacks").mkdir()
    (tmp_path / "stacks/__init__.py").touch()
    (tmp_path / "stacks/shop.py").write_text(SHOP)
    (tmp_path / "app.py").write_text(APP)

    run(programs / "python", "app.py", cwd=tmp_path)

    resources = json.loads((tmp_path / "out/Shop.template.json").read_text())["Resources"]
    kinds = [resource["Type"] for resource in resources.values()]
    assert kinds.count("AWS::SQS::Queue") == 2
    assert {"AWS::AutoScaling::AutoScalingGroup", "AWS::DynamoDB::Table"} <= set(kinds)
    shipped = set()
    for asset in (tmp_path / "out").glob("*.zip"):
        with zipfile.ZipFile(asset) as archive:
            shipped.update(archive.namelist())
    assert {"beanpole/daemon/service.py", "boto3/__init__.py", "application.py"} <= shipped


def test_validate_and_the_daemon_need_neither_the_cdk_nor_node(
    wheel, emulator, sqs, tmp_path, request
):
    programs = install(tmp_path / "venv", wheel)
    assert not list(programs.parent.glob("lib/*/site-packages/aws_cdk"))
    assert not shutil.which("node", path=programs)
    bare = {"env": emulator.environment | {"PATH": str(programs)}, "cwd": tmp_path}
    beanpole = programs / "beanpole"

    report = run(beanpole, "validate", "--format=json", ROOT / "cron.yaml", **bare)
    (result,) = json.loads(report)["results"]
    assert [task["name"] for task in result["tasks"]] == ["backup-job", "audit"]

    refused = subprocess.run([beanpole, "dev"], capture_output=True, text=True, **bare)
    assert "install Beanpole's `local` extra" in refused.stderr

    app = Server().start()
    request.addfinalizer(app.stop)
    queue, _ = create_queues(sqs)
    sqs.send_message(QueueUrl=queue, MessageBody="job")
    command = [beanpole, "daemon", "--queue-url", queue, "--port", str(app.port)]
    with subprocess.Popen(command, **bare) as daemon:
        try:
            eventually(lambda: depth(sqs, queue) == (0, 0))
        finally:
            daemon.kill()
    assert [post.body for post in app.posts()] == [b"job"]
