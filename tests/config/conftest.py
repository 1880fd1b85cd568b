from collections import namedtuple

import pytest

from beanpole.cli.main import main

Run = namedtuple("Run", "status out err")


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes {name: text or bytes} into the current folder, which is new."""
    monkeypatch.chdir(tmp_path)

    def write(files):
        for name, content in files.items():
            path = tmp_path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())

    return write


@pytest.fixture
def validate(capsys):
    def validate(*arguments):
        return Run(main(["validate", *map(str, arguments)]), *capsys.readouterr())

    return validate
