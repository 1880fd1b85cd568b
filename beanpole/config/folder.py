"""The files of an application's folder that we read, and those that we do not."""

import os
from pathlib import Path

from beanpole.config.problems import Location, Report

EXTENSIONS = ".ebextensions"
_BUILD = "use beanpole:application BuildCommand"
_IMAGE = "push an image, and name it in beanpole:application Image"
_PROXY = "there is no proxy; the daemon posts straight to PORT"
_NOT_RUN = {
    ".platform/hooks": _BUILD,
    ".platform/confighooks": _BUILD,
    ".platform/nginx": _PROXY,
    ".platform/httpd": _PROXY,
    ".ebextensions/nginx": _PROXY,
    ".ebextensions/httpd": _PROXY,
    "Buildfile": _BUILD,
    "Dockerrun.aws.json": _IMAGE,
    ".elasticbeanstalk/saved_configs/*": "to apply a saved configuration, give it as the options",
    ".ebextensions/cron.y*ml": "periodic tasks go in cron.yaml, at the top of the folder",
    ".ebextensions/*.y*ml": "Beanstalk reads only the names that end in .config",
    ".ebextensions/*/*.config": "move it up into .ebextensions",
    "cron.yml": "rename it cron.yaml",
    "env.yml": "rename it env.yaml",
    "options.yml": "rename it options.yaml",
    "Procfile.txt": "rename it Procfile",
}
_COMPOSE = {"*compose.y*ml": f"one container runs; give it a Dockerfile, or {_IMAGE}"}


def is_folder(path: Path) -> bool:
    # Unlike Path.is_dir, this does not raise for a path that may not be looked at.
    return os.path.isdir(path)  # noqa: PTH112


def present(folder: Path, name: str) -> Path | None:
    """A dangling link counts, so that it is reported rather than skipped."""
    path = folder / name
    return path if os.path.lexists(path) else None


def application_of(path: Path) -> Path:
    """Return the application's folder, given one of the files that we read in it."""
    folder = path if is_folder(path) else path.parent
    return folder.parent if folder.name == EXTENSIONS else folder


def beanstalk_option_files(folder: Path) -> list[Path]:
    """Lowest precedence first."""
    extensions = folder if folder.name == EXTENSIONS else folder / EXTENSIONS
    configs = sorted(extensions.glob("[!.]*.config"))
    return [*configs, *filter(None, [present(folder, "env.yaml")])]


def report_unread(folder: Path, read: list[Path], report: Report, *, containers: bool) -> None:
    """`containers` is whether Docker Compose may be how the application was meant to run."""
    # Unlike Path.resolve, realpath does not raise for a link that leads to itself.
    seen = set(map(os.path.realpath, read))
    patterns = _NOT_RUN | (_COMPOSE if containers else {})
    for pattern, replacement in patterns.items():
        for path in folder.glob(pattern):
            if (real := os.path.realpath(path)) not in seen:
                seen.add(real)
                name = path.relative_to(folder).as_posix()
                message = f"{name} is not applied: {replacement}"
                report.warning(Location(str(path)), "not-applied", message)
