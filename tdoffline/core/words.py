"""Numbers as they read in messages, tables and pages."""


def number(value: float | None) -> str:
    """Counts in full, other numbers to about five figures."""
    if value is None:
        return "-"
    return (
        f"{round(value):,}"
        if isinstance(value, int) or 1e4 <= abs(value) < 1e15
        else f"{value:.5g}"
    )


def counted(count: float, noun: str) -> str:
    return f"{number(count)} {noun}{'s' * (count != 1)}"
