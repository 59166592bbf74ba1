"""Which column plays which role."""

import functools
import re
from collections.abc import Iterable, Mapping, Sequence

from tdoffline.core.errors import DataError, UsageError

# Names are compared without letter case, spaces, underscores, hyphens or dots.
NAMES = {
    "state": "state states s obs observation observations current_state",
    "action": "action actions a act",
    "reward": "reward rewards r rew",
    "next_state": "next_state next_states sp s' s2 s_next next_s s_prime state' state_next "
    "state_prime new_state new_obs next_obs obs_next obs' observation' next_observation "
    "next_observations",
    "next_action": "next_action next_actions ap a' a2 a_next next_a a_prime action' action_next",
    "terminated": "terminated terminateds terminal terminals termination terminations is_terminal "
    "is_terminated",
    "truncated": "truncated truncateds truncation truncations timeout timeouts is_truncated "
    "TimeLimit.truncated",
    "done": "done dones is_done",
    "episode": "episode episodes episode_id episode_index ep ep_id eps_id trajectory trajectory_id "
    "traj_id",
    "step": "step t time_step step_id step_index",
    "time": "time timestamp ts datetime",
    "action_prob": "action_prob action_probability behavior_prob propensity pscore",
    "weight": "",
    "probability": "probability prob p",
}
LOG_ROLES = tuple(role for role in NAMES if role != "probability")
_JOINABLE = ("state", "next_state", "action", "next_action", "episode")
_UNUSED = "-"
_FOLLOWING = ("next{}", "{}next", "new{}", "{}'")
# Code writes s_ for s'.
_PRIME = r"[\u2019\u2032]|(?:(?<=^[sa])|(?<=^obs)|(?<=^state)|(?<=^action)|(?<=^observation))_$"

Roles = dict[str, list[str]]
Chosen = Mapping[str, str | Sequence[str]]
# The keys of the names to look for. Columns that share their labels have the same, non-empty value.
Known = Mapping[str, str]


@functools.lru_cache(maxsize=1 << 12)
def name_key(name: str) -> str:
    """A column's name with the differences of spelling taken out."""
    primed = re.sub(_PRIME, "'", name.strip().casefold())
    return re.sub(r"[\s_.-]", "", primed)


_ROLE_OF = {name_key(name): role for role, names in NAMES.items() for name in names.split()}


def role_of(name: str) -> str | None:
    """The role that a column of this name has unless another is chosen."""
    return _ROLE_OF.get(name_key(name))


def known_names(chosen: Chosen) -> Known:
    """The keys of all names that mark a line of a text file as its header."""
    known = {key: _label_kind(role, 0) for key, role in _ROLE_OF.items()}
    for role, names in chosen.items():
        for part, key in enumerate(map(name_key, _listed(names))):
            known[key] = kind = _label_kind(role, part)
            if kind:
                known |= {spelling.format(key): kind for spelling in _FOLLOWING}
    return known


def _label_kind(role: str, part: int) -> str:
    role = role.removeprefix("next_")
    return f"{role} {part}" if role in ("state", "action") else ""


def distinct(header: Iterable[str]) -> list[str]:
    """A repeated name gains spaces, so that it is still seen as a second candidate for its role."""
    names: dict[str, None] = {}
    for number, cell in enumerate(header, 1):
        name = cell or f"column {number}"
        while name in names:
            name += " "
        names[name] = None
    return list(names)


def find_roles(
    table: str, columns: Sequence[str], chosen: Chosen, roles: Sequence[str] = LOG_ROLES
) -> Roles:
    """The columns of each role that `table` has: those `chosen`, then those with a known name."""
    found: Roles = {}
    for role, names in chosen.items():
        if role not in roles:
            raise UsageError(f"--column: {role!r} is not a role. Use one of {', '.join(roles)}.")
        listed = [] if names == _UNUSED else [names] if names in columns else _listed(names)
        found[role] = [_column(table, columns, str(name)) for name in listed]
        if len(set(found[role])) < len(listed):
            raise UsageError(f"--column: {role} names a column twice.")
        if len(listed) > 1 and role not in _JOINABLE:
            raise UsageError(f"--column: {role} takes one column, not {len(listed)}.")
    for role in ("state", "action"):
        if f"next_{role}" in roles and (following := _following(found.get(role, []), columns)):
            found.setdefault(f"next_{role}", following)

    taken = {name for names in found.values() for name in names}
    free = [(name, role_of(name)) for name in columns if name not in taken]
    for role in (role for role in roles if role not in found):
        if role == "time" and found.get("step"):
            continue
        if role == "step" and found.get("time"):
            continue
        found[role] = [name for name, its_role in free if its_role == role]
        if len(found[role]) > 1:
            raise DataError(
                f"{table}: both {found[role][0]!r} and {found[role][1]!r} could be the {role}. "
                f"Choose with --column {role}=NAME, or rename one."
            )
        if role.startswith("next_") and found[role]:
            _refuse_orphan(table, role, found, free)
    return {role: names for role, names in found.items() if names}


def _refuse_orphan(table: str, role: str, found: Roles, free: list[tuple[str, str | None]]) -> None:
    """Once another column is chosen as the state, `next_state` no longer says where that goes."""
    own = role.removeprefix("next_")
    displaced = [name for name, its_role in free if its_role == own and name not in found[own]]
    if displaced and found[own] and not any(role_of(name) == own for name in found[own]):
        raise DataError(
            f"{table}: {found[role][0]!r} seems to follow {displaced[0]!r}, but the {own} is "
            f"{','.join(found[own])!r}. Name its successor with --column {role}=NAME, or take it "
            f"from the next row with --column {role}=-."
        )


def require(table: str, columns: Sequence[str], found: Roles, role: str, hint: str) -> None:
    """Refuse a table that lacks `role`."""
    if role not in found:
        raise DataError(f"{table} has no {role} column. It has {_listing(columns)}. {hint}")


def _listed(names: str | Sequence[str]) -> list[str]:
    """A pandas frame may have numbers for names."""
    return str(names).split(",") if isinstance(names, str | int) else list(map(str, names))


def _column(table: str, columns: Sequence[str], name: str) -> str:
    matches = [c for c in columns if c == name] or [
        c for c in columns if name_key(c) == name_key(name)
    ]
    if len(matches) != 1:
        raise DataError(f"{table} has no single column {name!r}. It has {_listing(columns)}.")
    return matches[0]


def _following(names: list[str], columns: Sequence[str]) -> list[str]:
    """For the columns x and y, the columns next_x and next_y, however that is spelled."""
    by_key = {name_key(column): column for column in columns}
    for spelling in _FOLLOWING:
        keys = [spelling.format(name_key(name)) for name in names]
        if all(key in by_key for key in keys):
            return [by_key[key] for key in keys]
    return []


def _listing(columns: Sequence[str], most: int = 30) -> str:
    shown = ", ".join(repr(name[:60]) for name in columns[:most]) or "no columns"
    return shown + (f" and {len(columns) - most} more" if len(columns) > most else "")
