"""How many random clusters evict for ever. The counts are the same on every machine."""

import random

import pytest
from clusters import crowded_cluster, run_until_settled

from shunter.model.improvements import IMPROVEMENTS

VARIANTS = {
    "none": (),
    "all but limit-rematches": [name for name in IMPROVEMENTS if name != "limit-rematches"],
    "all": IMPROVEMENTS,
}


def loops(seed, improvements):
    rng = random.Random(seed)
    return run_until_settled(crowded_cluster(rng, improvements, topology=seed % 4 == 0), rng, max_evictions=300) is None


@pytest.mark.parametrize("variant", VARIANTS)
def test_loops(variant, benchmark, add_row):
    count = benchmark.pedantic(lambda: sum(loops(seed, VARIANTS[variant]) for seed in range(10_000)))
    add_row("Eviction loops in 10,000 random clusters", {"improvements": variant, "loops": count})
    assert count == 0 or variant != "all"
