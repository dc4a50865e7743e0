"""The environment that dbt's `env_var` reads."""

import os


class Environment(dict[str, str]):
    def __init__(self) -> None:
        super().__init__(os.environ)
        self.names_asked: set[str] = set()
        """Whether or not they are set."""
        self.values_read: set[str] = set()

    def __contains__(self, name: object) -> bool:
        self.names_asked.add(str(name))
        return super().__contains__(name)

    def __getitem__(self, name: str) -> str:
        self.values_read.add(value := super().__getitem__(name))
        return value
