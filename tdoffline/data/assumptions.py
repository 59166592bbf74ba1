"""What is assumed of a table that lacks a role, where a column of another name may hold it."""

from collections.abc import Iterator

from tdoffline.data.columns import name_key
from tdoffline.data.ends import FLAGS
from tdoffline.data.part import Part

# These often are end flags, but too often something else to be read as one unasked.
_MAYBE_FLAGS = {"d", "term", "end", "ended", "finished", "gameover", "last", "islast", "absorbing"}


def assumptions(part: Part) -> Iterator[str]:
    if not part.has("next_state"):
        order = f"by {part.roles[part.clock][0]!r}" if part.clock else "in file order"
        yield (
            f"The log has no next_state, so it was taken from each episode's next row, {order}. "
            "An episode's last row is terminal unless a flag says otherwise."
        )
        if not part.has("episode"):
            yield (
                "No column names the episodes, so the rows were read as one actor's. If they mix "
                "several, such as users, tell them apart with --column episode=NAME."
            )
    if not part.has(*FLAGS):
        used = {name for names in part.roles.values() for name in names}
        for name in part.table.schema:
            if name_key(name) in _MAYBE_FLAGS and name not in used:
                yield f"The log has no end flag. If {name!r} is one, use --column done={name}."
