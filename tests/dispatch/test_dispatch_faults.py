import pytest
from dispatch_faults import CoinWorker, World
from hypothesis import given, settings
from hypothesis import strategies as st


@pytest.mark.parametrize("seed", range(100))
def test_invariants_hold_under_faults(seed):
    world = World(seed, ["a", "b", "c", "d"], CoinWorker)
    world.run(n_steps=40)
    assert world.finished


@settings(max_examples=25)
@given(seed=st.integers(), n_clusters=st.integers(2, 7), n_steps=st.integers(0, 80))
def test_invariants_hold_in_worlds_of_other_sizes(seed, n_clusters, n_steps):
    World(seed, list("abcdefg"[:n_clusters]), CoinWorker).run(n_steps)
