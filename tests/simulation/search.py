"""The seeded random search over a state machine's steps."""

from hypothesis import HealthCheck, seed, settings
from hypothesis.stateful import run_state_machine_as_test


def search(machine, steps, examples, number, phases):
    options = settings(
        max_examples=examples,
        stateful_step_count=steps,
        deadline=None,
        database=None,
        phases=phases,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(number)(lambda: machine()), settings=options)
