"""One seed: a world, and a few schedulers that each live in it for a while."""

import random
import warnings

from fault_simulator.host import Host
from fault_simulator.moves import MOVES
from fault_simulator.world import FEATURES, World
from shunter import ShunterWarning

DENSE_FACTOR = 60


class FaultError(Exception):
    """Its cause is what went wrong, and its host has the calls that led there."""

    def __init__(self, seed, host):
        super().__init__(f"seed {seed}")
        self.host = host


def choose_moves(world, count, dense):
    rng = world.rng
    moves = [move for move in MOVES if move.feature is None or move.feature in world.features]
    weights = [
        move.weight
        * (DENSE_FACTOR if dense and move.costly else 1)
        * rng.choice([0.5, 1, 2] if move.essential else [0, 1, 2])
        for move in moves
    ]
    return rng.choices([move.make for move in moves], weights, k=count)


def live(host, world, moves, careful):
    objects = [world.rng.choice(versions) for versions in world.objects]
    world.rng.shuffle(objects)
    for thing in objects:
        host.apply(thing)
    for move in moves:
        move(host, world)
        if careful:
            host.audit("invariants")
    host.drop_twin()
    host.audit("invariants")
    host.audit("nothing_is_lost")
    host.audit("all_that_fits_starts", host.now)


def run_seed(seed, dense=False, features=FEATURES, digest=None, careful=False):
    """Return the number of calls made, or raise FaultError. A dense run is short, and audits far more often."""
    world = World(random.Random(seed), features)
    n_lives, n_moves = (3, 300) if dense else (12, 2500)
    n_calls = 0
    with warnings.catch_warnings(action="ignore", category=ShunterWarning):  # of improvements that lack another
        for _ in range(n_lives):
            host = Host(world.config(), digest)
            try:
                live(host, world, choose_moves(world, n_moves, dense), careful)
            except Exception as error:
                raise FaultError(seed, host) from error
            n_calls += host.n_calls
    return n_calls
