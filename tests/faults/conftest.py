"""Many faults share one operator, each in a namespace of its own, since starting an operator is what costs most."""

import pytest

pytest.register_assert_rewrite("faults.life")


@pytest.fixture
def spaces(cluster):
    """`spaces()` gives one more namespace."""
    made = []
    yield lambda: made.append(cluster.namespace()) or made[-1]
    for ns in made:
        ns.close()
