"""One run on one target, as the validate stage froze it. Every later stage starts from this."""

from dataclasses import asdict, dataclass, fields
from functools import cached_property
from pathlib import Path

from tiletune.build.toolchain import Toolchain
from tiletune.files import Json, digest, read_json, write_json
from tiletune.problem import Instance, Problem
from tiletune.store import Binary, Result, Store
from tiletune.targets import Target, find_target


@dataclass(frozen=True)
class Run:
    name: str
    target: Target
    settings: Json  # from Config.for_target
    toolchain: Toolchain
    builds: dict[str, str]  # by "op/family"
    protocol: str  # a digest of how candidates are verified and timed

    @cached_property
    def store(self) -> Store:
        return Store(self.settings["store"], self.target.name)

    @cached_property
    def calls(self) -> dict[Problem, int]:
        return {problem_from(entry): entry["calls"] for entry in self.settings["problems"]}

    @property
    def problems(self) -> list[Problem]:
        return list(self.calls)

    @property
    def seed(self) -> int:
        return int(self.settings.get("seed", int(digest(self.name, self.target.name)[:8], 16)))

    def build_of(self, instance: Instance) -> str:
        return self.builds[f"{instance.op}/{instance.family}"]

    def stored_binary(self, build: str, kernel: str) -> Binary | None:
        binary = self.store.binary(build, kernel)
        return None if binary is None or self._has_more_time_than(binary) else binary

    def stored_results(self, build: str, kernel: str) -> list[Result]:
        """Those that were measured as this run measures, on any device."""
        results = self.store.results(build, kernel)
        return [
            result for result in results if result.protocol == self.protocol and not self._has_more_time_than(result)
        ]

    def _has_more_time_than(self, attempt: Binary | Result) -> bool:
        """A timeout no longer counts once its limit has been raised."""
        stage = {"compile_timeout": "compile", "timeout": "benchmark"}.get(attempt.status)
        return stage is not None and self.settings[stage]["timeout_s"] > attempt.timeout_s

    def save(self, path: str) -> None:
        toolchain = {key: value for key, value in asdict(self.toolchain).items() if key != "target"}
        identity = {"run": self.name, "target": self.target.name, "builds": self.builds, "protocol": self.protocol}
        write_json(path, {**identity, "toolchain": toolchain, "settings": self.settings})

    @staticmethod
    def load(path: str | Path) -> "Run":
        data = read_json(path)
        target = find_target(data["target"])
        return Run(
            data["run"],
            target,
            data["settings"],
            Toolchain(target, **data["toolchain"]),
            data["builds"],
            data["protocol"],
        )


def problem_from(entry: Json) -> Problem:
    return Problem(**{field.name: entry[field.name] for field in fields(Problem)})
