from rayop.kube.backoff import backoff_seconds


def test_the_pause_doubles_from_the_first_failure_up_to_its_limit():
    failures = [-1, 0, 1, 2, 3, 4, 5, 10**30]
    assert [backoff_seconds(count, first=0.25, limit=3) for count in failures] == [0, 0, 0.25, 0.5, 1, 2, 3, 3]
