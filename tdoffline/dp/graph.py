"""Which states can reach which, whatever the probabilities. Each search takes linear time."""

from typing import NamedTuple

import numpy as np

from tdoffline.core.arrays import Flags, Floats, Ids, Longs, owners
from tdoffline.core.jit import kernel
from tdoffline.dp.backup import STOP, Table

FAR = np.iinfo(np.int32).max
_SAME_DISTANCE = 1e-6


class Graph(NamedTuple):
    """The `allowed` pairs, backwards: `entering[first[s]:first[s + 1]]` can go on to state `s`."""

    allowed: Flags
    state: Ids
    first: Longs
    entering: Ids


def graph_of(table: Table, allowed: Flags) -> Graph:
    """Index the allowed pairs by the states that they lead to."""
    first = np.zeros(len(table.first_pair), np.int64)
    _count_entries(table, allowed, first)
    np.cumsum(first, out=first)
    graph = Graph(allowed, owners(table.first_pair), first, np.empty(first[-1], np.int32))
    _list_entries(table, graph)
    return graph


def states_with(graph: Graph, pairs: Flags) -> Flags:
    """The states that own any of `pairs`."""
    found = np.zeros(len(graph.first) - 1, np.bool_)
    found[graph.state[pairs]] = True
    return found


def distances(graph: Graph, goals: Flags) -> Ids:
    """The fewest moves in which each state can reach one of the `goals`, or `FAR`."""
    distance = np.where(goals, 0, FAR).astype(np.int32)
    _search(graph, distance, *_queue(goals))
    return distance


def reaching(graph: Graph, goals: Flags) -> Flags:
    """The states that have some chance of reaching one of the `goals`."""
    return distances(graph, goals) < FAR


def lasting(graph: Graph) -> Flags:
    """The allowed pairs that never lead to a state which has no such pair left."""
    graph = graph._replace(allowed=graph.allowed.copy())
    left = np.bincount(graph.state[graph.allowed], minlength=len(graph.first) - 1)
    _peel(graph, left, *_queue(left == 0))
    return graph.allowed


def head_for(table: Table, graph: Graph, arriving: Floats) -> tuple[Longs, Ids]:
    """Each state's way to a goal, which a pair reaches with chance `arriving`, and its distance.

    Of the allowed pairs that may get nearer, it takes the one that ends nearest on average, then
    the first. Chance alone would also arrive, but against a drift it takes astronomically long.
    States with no way get `STOP`.
    """
    distance = distances(graph, states_with(graph, graph.allowed & (arriving > 0)))
    choice = np.full(len(distance), STOP, np.int64)
    _choose_nearest(table, graph.allowed, arriving, distance, choice)
    return choice, distance


def _queue(states: Flags) -> tuple[Ids, int]:
    queue, waiting = np.empty(len(states), np.int32), np.flatnonzero(states)
    queue[: len(waiting)] = waiting
    return queue, len(waiting)


@kernel
def _count_entries(table: Table, allowed: Flags, count: Longs) -> None:
    for pair in range(len(allowed)):
        if allowed[pair]:
            for o in range(table.first_outcome[pair], table.first_outcome[pair + 1]):
                if not table.terminated[o]:
                    count[table.next_state[o]] += 1


@kernel
def _list_entries(table: Table, graph: Graph) -> None:
    """Fill each state's run from its end, which leaves `first` at its start."""
    for pair in range(len(graph.allowed)):
        if graph.allowed[pair]:
            for o in range(table.first_outcome[pair], table.first_outcome[pair + 1]):
                if not table.terminated[o]:
                    graph.first[table.next_state[o]] -= 1
                    graph.entering[graph.first[table.next_state[o]]] = pair


@kernel
def _search(graph: Graph, distance: Ids, queue: Ids, queued: int) -> None:
    done = 0
    while done < queued < len(queue):
        reached = queue[done]
        done += 1
        for entry in range(graph.first[reached], graph.first[reached + 1]):
            pair = graph.entering[entry]
            if graph.allowed[pair] and distance[graph.state[pair]] == FAR:
                distance[graph.state[pair]] = distance[reached] + 1
                queue[queued] = graph.state[pair]
                queued += 1


@kernel
def _peel(graph: Graph, left: Longs, queue: Ids, queued: int) -> None:
    done = 0
    while done < queued:
        lost = queue[done]
        done += 1
        for entry in range(graph.first[lost], graph.first[lost + 1]):
            pair = graph.entering[entry]
            if graph.allowed[pair]:
                graph.allowed[pair] = False
                left[graph.state[pair]] -= 1
                if left[graph.state[pair]] == 0:
                    queue[queued] = graph.state[pair]
                    queued += 1


@kernel
def _choose_nearest(
    table: Table, allowed: Flags, arriving: Floats, distance: Ids, choice: Longs
) -> None:
    for state in range(len(choice)):
        least = 0.0
        for pair in range(table.first_pair[state], table.first_pair[state + 1]):
            if not allowed[pair]:
                continue
            nearer, expected = arriving[pair] > 0, 0.0
            for o in range(table.first_outcome[pair], table.first_outcome[pair + 1]):
                if not table.terminated[o] and arriving[pair] < 1:
                    ahead = distance[table.next_state[o]]
                    nearer = nearer or ahead < distance[state]
                    expected += table.probability[o] * (min(ahead, len(choice)) + 1)
            if nearer and (choice[state] == STOP or expected < least - _SAME_DISTANCE):
                choice[state], least = pair, expected
