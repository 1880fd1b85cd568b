"""The programs that Beanpole is measured against, installed apart from it on first use."""

import subprocess
import sys
from functools import cache
from pathlib import Path

from uv import find_uv_bin

FOLDER = Path(__file__).parent


def python_peer(program: str) -> Path:
    return _python_environment() / "bin" / program


def node_peer(script: str) -> list[str]:
    _install_node_packages()
    return ["node", "--no-warnings", str(FOLDER / script)]


@cache
def _python_environment() -> Path:
    venv, uv = FOLDER / ".venv", [find_uv_bin(), "--quiet"]
    subprocess.run([*uv, "venv", "--allow-existing", "--python", sys.executable, venv], check=True)
    install = ["pip", "install", "--compile-bytecode", "--python", str(venv)]
    subprocess.run([*uv, *install, "-r", FOLDER / "requirements.lock"], check=True)
    return venv


@cache
def _install_node_packages() -> None:
    if not (FOLDER / "node_modules" / ".package-lock.json").exists():
        subprocess.run(["npm", "ci", "--silent"], cwd=FOLDER, check=True)
