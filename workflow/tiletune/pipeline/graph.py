"""The shape of a run's graph of jobs. It is all that the Snakefile needs inside a cluster's job."""

import base64

from tiletune.core.shards import Shards
from tiletune.pipeline.resources import JobResources
from tiletune.system.records import Format, Record


class Graph(Record, frozen=True, kw_only=True):
    run: str
    by_target: dict[str, Shards]
    needs: JobResources
    sources_only: bool
    may_change_library: bool

    @property
    def targets(self) -> list[str]:
        return list(self.by_target)

    def shards(self, target: str) -> Shards:
        return self.by_target[target]

    def builds_leaders(self, target: str) -> bool:
        """A single round has no leaders yet, and a cluster has no idle cores to use."""
        shards = self.shards(target)
        return shards.rounds > 1 and shards.learns and not self.needs.on_cluster

    def builds_late(self, target: str) -> bool:
        """Whether the cores would be idle during the final comparison. They can build its kernels then."""
        return self.builds_leaders(target) and len(self.targets) == 1

    def to_word(self) -> str:
        """For a job on another machine or on the next day, in a form that no shell can misread."""
        return base64.urlsafe_b64encode(_GRAPH.to_text(self).encode()).decode()

    @staticmethod
    def from_word(word: str) -> "Graph":
        return _GRAPH.from_text(base64.urlsafe_b64decode(word), "the job's graph")


_GRAPH = Format(Graph, indent=None)
