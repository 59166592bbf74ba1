"""MushroomRL's Q-learning. Prints its steps per second, without its start-up or any reading.

Usage: `replay ROWS.npz OUT.npy GAMMA STATES ACTIONS`, or `online MDP.npz STEPS`.
"""

import sys
import time

import numpy as np
from mushroom_rl.algorithms.value import QLearning
from mushroom_rl.core import Core, MDPInfo
from mushroom_rl.environments import FiniteMDP
from mushroom_rl.policy import EpsGreedy
from mushroom_rl.utils.parameters import Parameter
from mushroom_rl.utils.spaces import Discrete


def agent_for(info):
    return QLearning(info, EpsGreedy(Parameter(0.1)), Parameter(0.1))


mode, arrays = sys.argv[1], np.load(sys.argv[2])
if mode == "replay":
    out, gamma, states, actions = sys.argv[3:]
    agent = agent_for(MDPInfo(Discrete(int(states)), Discrete(int(actions)), float(gamma), np.inf))
    s, a, s2 = (arrays[name][:, None] for name in ("state", "action", "next_state"))
    rows = list(zip(s, a, arrays["reward"], s2, arrays["terminated"], strict=True))
    steps, started = len(rows), time.perf_counter()
    for row in rows:
        agent.fit([row])
    np.save(out, agent.Q.table)
else:
    grid = FiniteMDP(arrays["probability"], arrays["reward"], gamma=0.9)
    steps, started = int(sys.argv[3]), time.perf_counter()
    Core(agent_for(grid.info), grid).learn(n_steps=steps, n_steps_per_fit=1, quiet=True)
print(steps / (time.perf_counter() - started))
