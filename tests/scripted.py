"""A device whose times a test decides."""

from tiletune.bench.outcome import Outcome


class ScriptedDevice:
    """`time_of(problem, kernel name)` gives a time, a status, or None where the kernel is wrong."""

    bus = ""

    def __init__(self, run, time_of, device="card, driver 1"):
        self.target, self.policy, self.device, self._time_of = run.target, run.policy, device, time_of

    def load(self, case, sample_seconds=0, screening=False, launches=1):
        self._problem = case.problem

    def vendor_for(self, problem):
        return None

    def verify(self, candidate):
        answer = self._time_of(self._problem, candidate.name) or "wrong"
        return Outcome(answer if isinstance(answer, str) else "ok")

    def add_sample(self, candidate, outcome):
        if outcome.status == "ok":
            outcome.samples_us.append(self._time_of(self._problem, candidate.name))
