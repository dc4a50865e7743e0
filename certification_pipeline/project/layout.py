"""What must be known of a dbt project's files before dbt can be run on them."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from jinja2 import TemplateError
from jinja2.sandbox import SandboxedEnvironment

from certification_pipeline import yaml_text
from certification_pipeline.errors import InputError
from certification_pipeline.project.files import PACKAGE_LISTS, PROJECT_FILE, source_folders


class BrokenProject(InputError):
    """The fault is in the project's files, so every machine would find it."""


@dataclass(frozen=True)
class Layout:
    root: Path
    name: str
    profile: str
    install_path: str
    packages: tuple[dict[str, Any], ...]
    source_paths: tuple[str, ...]

    @classmethod
    def read(cls, root: Path) -> Self:
        if not (root / PROJECT_FILE).is_file():
            raise BrokenProject("There is no dbt_project.yml.")
        project = _document(root / PROJECT_FILE)
        declared = [_document(root / name).get("packages") for name in PACKAGE_LISTS]
        return cls(
            root=root,
            name=str(project.get("name", "")),
            profile=str(project.get("profile", "")),
            install_path=render(str(project.get("packages-install-path") or "dbt_packages")),
            packages=tuple(entry for each in declared for entry in yaml_text.mappings(each)),
            source_paths=tuple(source_folders(project)),
        )

    @property
    def package_paths(self) -> list[str]:
        return [render(str(entry["local"])) for entry in self.packages if "local" in entry]

    @property
    def local_packages(self) -> list[Path]:
        return list(map(self.at, self.package_paths))

    @property
    def named_folders(self) -> list[Path]:
        return [*self.local_packages, *map(self.at, self.source_paths)]

    def installed_packages(self) -> dict[str, str]:
        """Each package's folder by its name, which need not be the folder's."""
        files = sorted((self.root / self.install_path).glob("*/dbt_project.yml"))
        return {
            str(_document(f).get("name")): f"{self.install_path}/{f.parent.name}" for f in files
        }

    def at(self, path: str) -> Path:
        return Path(os.path.normpath(self.root / path))


def render(text: str) -> str:
    """A path or version that may come from the environment. dbt reports what is wrong with it."""
    jinja = SandboxedEnvironment()
    jinja.filters["as_text"] = str
    try:
        return jinja.from_string(text).render(
            env_var=lambda name, default="": os.environ.get(name, default),
            var=lambda _, default="": default,
        )
    except (TemplateError, TypeError):
        return text


def _document(path: Path) -> dict[str, Any]:
    try:
        document = yaml_text.load(path.read_bytes(), path.name) if path.is_file() else None
    except InputError as error:
        raise BrokenProject(str(error)) from error
    return yaml_text.mapping(document)
