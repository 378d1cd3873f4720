import pytest
from job_control import assert_nothing_is_held, teams

from shunter import Runner


@pytest.fixture
def runner():
    """Two teams with 4 GPUs each. Whatever a test has done, the accounts must be right at the end."""
    runner = Runner(teams("gpu", 4), grace_period=0.2)
    yield runner
    runner.__exit__(KeyboardInterrupt, KeyboardInterrupt(), None)  # Stops what a failed test has left running.
    assert_nothing_is_held(runner)
