import contextlib
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait

from hypothesis import given, settings
from hypothesis import strategies as st
from job_control import PATIENCE, assert_nothing_is_held

from shunter import ClusterQueue, Preemption, Quota, Runner
from shunter.hosts.runner import job_token

TEAMS, NOMINAL, BORROWING_LIMIT = "abc", 4, 3


class Trial:
    """Jobs that meter their own use of GPUs. Some fail, some are cancelled, and some ignore their token."""

    def __init__(self):
        preemption = Preemption(within_queue="LowerPriority", reclaim="Any")
        quota = {"gpu": Quota(NOMINAL, BORROWING_LIMIT)}
        self.runner = Runner([ClusterQueue(team, quota, cohort="lab", preemption=preemption) for team in TEAMS])
        self.lock, self.in_use, self.peaks = threading.Lock(), Counter(), Counter()
        self.endings, self.callbacks, self.reruns = [], [], []

    @contextlib.contextmanager
    def metered(self, **amounts):
        with self.lock:
            self.in_use.update(amounts)
            self.peaks |= self.in_use
        try:
            yield
        finally:
            with self.lock:
                self.in_use.subtract(amounts)

    def job(self, team, gpus, seconds, fate):
        token = job_token()
        with self.metered(**{team: gpus, "lab": gpus, token.key: 1}):
            if fate == "stubborn":
                time.sleep(seconds)
            elif token.wait(seconds):
                self.reruns.append(token.key)
                time.sleep(seconds / 4)  # Stopping takes time too.
                return None
            self.endings.append(token.key)
            if fate == "fails":
                raise ValueError(token.key)
            return token.key

    def submit_many(self, seed, n_jobs):
        rng, fates = random.Random(seed), {}
        for _ in range(n_jobs):
            team, gpus = rng.choice(TEAMS), rng.randint(1, 4)
            fate = rng.choice(["succeeds", "succeeds", "stubborn", "fails", "cancelled"])
            options = {"queue": team, "requests": {"gpu": gpus}, "priority": rng.randrange(10)}
            future = self.runner.submit(self.job, team, gpus, rng.uniform(0, 0.006), fate, **options)
            future.add_done_callback(self.callbacks.append)
            fates[future] = fate
            # Pacing keeps the queues short, so that a newcomer often outranks what runs.
            wait([future], rng.uniform(0, 0.02))
            if fate == "cancelled":
                future.cancel()
            if rng.random() < 0.05:
                self.runner.check_invariants()
        return fates

    def run(self, seeds, n_jobs):
        fates = {}
        with self.runner, ThreadPoolExecutor(len(seeds)) as pool:
            for submitted in pool.map(self.submit_many, seeds, [n_jobs] * len(seeds)):
                fates |= submitted
            assert not wait(fates, PATIENCE).not_done
        assert_nothing_is_held(self.runner)
        assert Counter(self.callbacks) == Counter(fates.keys())
        endings = Counter(self.endings)
        for future, fate in fates.items():
            assert self.peaks[future.key] <= 1, "two runs of one job overlapped"
            if future.cancelled():
                assert fate == "cancelled" and endings[future.key] <= 1
            else:
                assert endings[future.key] == 1
                assert (str(future.exception()) if fate == "fails" else future.result()) == future.key
        assert max(self.peaks[team] for team in TEAMS) <= NOMINAL + BORROWING_LIMIT
        assert self.peaks["lab"] <= NOMINAL * len(TEAMS)


def test_eight_threads_with_preemption_failures_and_cancellations():
    trial = Trial()
    trial.run(range(8), n_jobs=100)
    assert trial.reruns
    assert max(trial.peaks[team] for team in TEAMS) > NOMINAL


@settings(max_examples=10)
@given(seeds=st.lists(st.integers(), min_size=1, max_size=8), n_jobs=st.integers(0, 8))
def test_short_bursts_and_early_shutdowns(seeds, n_jobs):
    Trial().run(seeds, n_jobs)
