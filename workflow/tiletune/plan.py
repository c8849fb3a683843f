"""What the Snakefile must know before any job starts."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tiletune.build.toolchain import find_toolchain, missing_compiler
from tiletune.config import Config
from tiletune.files import digest
from tiletune.jobs import Shards
from tiletune.paths import PACKAGE


class Plan:
    def __init__(self, files: Sequence[Path], overrides: Mapping[str, Any]) -> None:
        config = Config(files, overrides)
        self.run = config.run_name()
        self.targets = {target.name: target for target in config.targets()}
        self.settings = {name: config.for_target(target) for name, target in self.targets.items()}
        self.learns = config.learns()
        self.rounds: int = max(settings["rounds"] for settings in self.settings.values())
        for settings in self.settings.values():
            settings["rounds"] = self.rounds

    def shards(self, target: str) -> Shards:
        return Shards(self.settings[target]["budget"], self.rounds, self.targets[target].emulated)

    def gpus(self, target: str) -> int:
        return 0 if self.targets[target].emulated else 1

    def compiler_version(self, target: str) -> str:
        return find_toolchain(self.targets[target], self.settings[target]["compiler"]).version

    def require_compiler(self, target: str) -> None:
        if self.settings[target]["compiler"]["path"] is None:
            raise missing_compiler(self.targets[target])


def package_digest() -> str:
    """An edit to the package must start a run afresh. The store then spares all work that is still valid."""
    sources = sorted(path for path in PACKAGE.rglob("*") if path.suffix in (".py", ".j2", ".h", ".hpp", ".hip", ".cpp"))
    return digest([path.read_text(encoding="utf-8") for path in sources])
