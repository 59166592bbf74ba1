import numpy as np
import polars as pl
import pytest


@pytest.fixture(scope="session")
def one_step():
    """Make a log of one-step episodes."""

    def log(action, reward, state="A"):
        columns = {"episode": np.arange(len(reward)), "state": state, "action": action}
        rewards = np.asarray(reward, float)
        return pl.DataFrame(columns | {"reward": rewards, "next_state": state, "terminated": True})

    return log
