"""A device whose times a test decides."""

from tiletune.bench.outcome import Outcome
from tiletune.bench.worker import Candidate
from tiletune.core.status import Status
from tiletune.store.manifests import Vendor
from tiletune.targets.device import Device

CARD = Device("card", "1")


class ScriptedDevice:
    """`time_of(problem, kernel name)` gives a time, a status, or None where the kernel is wrong."""

    bus = ""

    def __init__(self, run, time_of, device=CARD, vendor_version=None):
        """With a version, there is a vendor's library, whose kernel has the name `vendor`."""
        self._vendor_version = vendor_version
        self.target, self.policy, self.ops = run.target, run.policy, run.ops
        self.device, self._time_of = device, time_of

    def load(self, case, sample_seconds=0, screening=False, launches=1):
        self.loaded = case.problem

    def open_vendor(self):
        if self._vendor_version:
            return Vendor("vendor", version=self._vendor_version)
        return Vendor(None, "the device is scripted")

    def baselines_for(self, problem):
        return [Candidate("vendor", "", None, is_baseline=True)] if self._vendor_version else []

    def verify(self, candidate):
        answer = self._time_of(self.loaded, candidate.name) or Status.WRONG
        return Outcome(Status(answer) if isinstance(answer, str) else Status.OK)

    def find_faults(self, candidates):
        outcomes = {candidate: self.verify(candidate) for candidate in candidates}
        return {candidate: outcome for candidate, outcome in outcomes.items() if not outcome.status.is_sound}

    def add_samples(self, entries):
        for entry in entries:
            self.add_sample(*entry)

    def add_sample(self, candidate, outcome):
        if outcome.status is Status.OK:
            outcome.samples_us.append(self._time_of(self.loaded, candidate.name))
