"""Who may talk to the server."""

import functools
import hmac
import ipaddress
import os
import re
from pathlib import Path

from tdoffline.core.errors import UsageError
from tdoffline.data.output import PathLike

TOKEN_VARIABLE = "TDOFFLINE_TOKEN"

_HOST = re.compile(r"(?:\[([^\]]*)\]|([^:]*))(?::[0-9]*)?")


def token_for(host: str, token: str | None, token_file: PathLike | None) -> str | None:
    """The token that requests must carry. Only a loopback address may go without one."""
    if token_file is not None:
        if token is not None:
            raise UsageError("Give --token or --token-file, not both.")
        token = Path(token_file).expanduser().read_text("latin-1").strip()
    elif token is None:
        token = os.environ.get(TOKEN_VARIABLE)
    if token is None and not is_loopback(host):
        raise UsageError(
            f"Other machines may reach the address {host!r}, so it needs a token. "
            f"Set {TOKEN_VARIABLE}, or give --token-file."
        )
    if token is not None and not re.fullmatch(r"[!-~]+", token):
        raise UsageError(
            "The token is empty, or is not ASCII without spaces. `openssl rand -hex 32` makes one."
        )
    return token


def is_loopback(host: str) -> bool:
    """Names are not looked up: what one resolves to is up to whoever owns it."""
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


@functools.lru_cache(16)
def names_loopback(host_header: bytes) -> bool:
    """A web page can point its own name at 127.0.0.1, but its requests then carry that name."""
    parts = _HOST.fullmatch(host_header.decode("latin-1"))
    return parts is not None and is_loopback(parts[1] or parts[2] or "")


def carries(token: bytes, authorization: bytes) -> bool:
    """Whether the header holds the token, in a time that does not tell how much of it matched."""
    scheme, _, given = authorization.partition(b" ")
    return hmac.compare_digest(given.strip(), token) and scheme.lower() == b"bearer"
