"""The hash function of the open-addressing tables."""

_GOLDEN = 0x9E3779B97F4A7C15 - (1 << 64)


def slot_of(key: int, bits: int) -> int:
    """Fibonacci hashing into 2**bits slots. The shift lets the key's high half count in full."""
    return (((key ^ (key >> 29)) * _GOLDEN) >> (64 - bits)) & ((1 << bits) - 1)
