import threading

from joblib import delayed, parallel_config

from bandwise.daemon.jobs.threads import in_threads


def test_the_configured_number_run_at_once():
    barrier = threading.Barrier(3, timeout=30)
    with parallel_config(n_jobs=3):
        assert sorted(in_threads(delayed(barrier.wait)() for _ in range(3))) == [0, 1, 2]
