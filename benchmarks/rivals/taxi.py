"""Gymnasium's own loop on Taxi, with actions drawn in advance. Prints its steps per second."""

import sys
import time

import gymnasium
import numpy as np

env = gymnasium.make(sys.argv[1], disable_env_checker=True)
actions = np.random.default_rng(0).integers(6, size=int(sys.argv[2])).tolist()
started = time.perf_counter()
state, _ = env.reset(seed=0)
rows = []
for action in actions:
    next_state, reward, terminated, truncated, _ = env.step(action)
    rows.append((state, action, reward, next_state, terminated, truncated))
    state = env.reset()[0] if terminated or truncated else next_state
print(len(rows) / (time.perf_counter() - started))
