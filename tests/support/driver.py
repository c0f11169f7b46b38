"""A Harness that takes one step when it is told to, for tests of what lags, fails or comes out of order."""

from rayop.testing import Harness, standins

from .kueue import Kueue


class Driver(Harness):
    """Its watches lag, and a write that may wait does so. `add`, `patch` and the like change only the API server.

    Only a workload that the operator has requeued gets a pass, so a change that it sleeps through shows."""

    _delays = True
    passes_a_round = 1
    polls_early = True
    """Set it false, and only a poll that is due is sent."""

    def __init__(self, *plugins, config=None):
        super().__init__(*plugins, config=config, strict=False)
        self.op, self.server, self.ray, self.submitters = self._cluster, self._server, self._ray, self._submitters
        self.kueue = Kueue()
        self.chores = {
            "start_pods": lambda: standins.start_pods(self.server),
            "stop_pods": lambda: standins.remove_pods(self.server),
            "collect_garbage": lambda: standins.collect_garbage(self.server),
            "run_jobs": lambda: standins.run_jobs(self.server),
            "run_submitters": self.submitters.run,
            "admit": lambda: self.kueue(self),
        }
        """What happens around the operator. Each takes one step in every round, unless it is stalled."""
        self.after_pass = self.after_chore = lambda: None

    def settle(self):
        """Nothing happens by itself."""

    def run(self, rounds, stalled=(), late=()):
        """One round a second. The watches of the kinds that are `late` report nothing."""
        for _ in range(rounds):
            self.advance(1)
            self.operator_passes(self.passes_a_round, late)
            self.op.polls.send(early=self.polls_early)
            for name, chore in self.chores.items():
                if name not in stalled:
                    chore()
                    self.after_chore()

    def operator_passes(self, passes=1, late=()):
        for _ in range(passes):
            self.op.deliver(late)
            for key in self.op.take_requeued():
                self.op.reconcile(key)
                self.after_pass()

    def break_write(self, fault, after=0):
        """The fault strikes once so many more writes have been sent."""
        self.op.transport.faults[self.op.transport.writes + after] = fault
