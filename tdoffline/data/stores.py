"""Object stores, through pyarrow's filesystems. An address is never shown with its credentials."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, unquote

from tdoffline.core.errors import DataError

# pathlib leaves only one slash after the scheme.
_SCHEME = re.compile(r"([a-z][a-z0-9+]+)://|(s3|gs|gcs|abfss?|hdfs):/", re.IGNORECASE)
_PASSWORD = re.compile(r"(://|\b(?:s3|gs|gcs|abfss?|hdfs):/)([^/@:\s]*):([^@\s]*)@")
_QUERY = re.compile(r"\?\w+=[^\s'\"]*")
_PUBLIC_SETTINGS = ("endpoint_override", "region", "scheme")


def is_uri(name: str) -> bool:
    return bool(_SCHEME.match(name))


def redacted(text: str) -> str:
    """`text` without the passwords and tokens of any address in it."""

    def public(query: re.Match[str]) -> str:
        kept = [s for s in query[0][1:].split("&") if s.partition("=")[0] in _PUBLIC_SETTINGS]
        return "?" + "&".join(kept) if kept else ""

    return _QUERY.sub(public, _PASSWORD.sub(r"\1", text)) if _SCHEME.search(text) else text


class Address(str):
    """A URI that prints and is stored without its credentials, yet still opens with them."""

    whole: str

    @classmethod
    def of(cls, uri: str) -> "Address":
        address = cls(redacted(uri))
        address.whole = uri.whole if isinstance(uri, Address) else uri
        return address


if TYPE_CHECKING:
    _LocalPath = Path
else:
    _LocalPath = type(Path())


class StorePath(_LocalPath):
    """An object's address where a path is expected: good for its suffix, to show and to reopen."""

    address: Address | None = None

    def __str__(self) -> str:
        return super().__str__().replace(":/", "://", 1)

    def __fspath__(self) -> str:
        return self.address or str(self)


@dataclass(frozen=True, repr=False)
class Store:
    """A bucket or the like. `root` and `query` are the parts of a URI around an object's key."""

    filesystem: Any
    base: str
    root: str
    query: str

    @classmethod
    def of(cls, uri: str) -> tuple["Store", str]:
        """The store that `uri` is in, and the key or pattern that it names there."""
        from pyarrow import ArrowException, fs

        root, key, query = split(uri)
        try:
            filesystem, base = fs.FileSystem.from_uri(f"{root}/{query}")
        except (ArrowException, OSError, ImportError) as error:
            raise DataError(
                f"Could not open {redacted(uri)}: {redacted(str(error))[:300]}. "
                "Give a local path, or an address such as s3://bucket/key."
            ) from None
        return cls(filesystem, base.rstrip("/"), root, query), key

    def inner(self, key: str) -> str:
        """What the filesystem calls `key`."""
        return f"{self.base}/{key}" if key else self.base or "/"

    def path(self, key: str) -> StorePath:
        path = StorePath(f"{redacted(self.root)}/{key}")
        path.address = Address.of(f"{self.root}/{key}{self.query}")
        return path

    def info(self, key: str) -> Any:
        return self.filesystem.get_file_info(self.inner(key))

    def below(self, key: str) -> dict[str, Any]:
        """The information on every object under the prefix `key`, by key."""
        from pyarrow import fs

        selector = fs.FileSelector(self.inner(key), allow_not_found=True, recursive=True)
        found = self.filesystem.get_file_info(selector)
        return {i.path.removeprefix(self.base).lstrip("/"): i for i in found if i.is_file}

    def open(self, key: str) -> Any:
        return self.filesystem.open_input_file(self.inner(key))

    def download(self, key: str, path: Path) -> None:
        from pyarrow import fs

        path.parent.mkdir(parents=True, exist_ok=True)
        fs.copy_files(self.inner(key), str(path), source_filesystem=self.filesystem)

    def upload(self, path: Path, key: str) -> None:
        """S3 and Google's store show an object only once it is whole. Others need a rename."""
        from pyarrow import fs

        target = self.inner(key)
        folder, _, name = target.rpartition("/")
        atomic = self.filesystem.type_name in ("s3", "gcs")
        first = target if atomic else f"{folder}/.{name}.{os.urandom(6).hex()}.tmp"
        # One call, which a signal cannot interrupt: closing a stream would commit a part.
        fs.copy_files(str(path), first, destination_filesystem=self.filesystem)
        if not atomic:
            self.filesystem.move(first, target)


def split(uri: str) -> tuple[str, str, str]:
    """The root, key and query. The key is taken as it is written, without percent-decoding."""
    uri = _PASSWORD.sub(
        lambda m: f"{m[1]}{m[2]}:{quote(unquote(m[3]), safe='')}@", Address.of(uri).whole, count=1
    )
    query = found[0] if (found := _QUERY.search(uri)) else ""
    scheme, _, rest = uri.removesuffix(query).partition(":/")
    authority, _, key = rest.removeprefix("/").partition("/")
    return f"{scheme.lower()}://{authority}", key.strip("/"), query


def local_path(name: str) -> Path | None:
    """The path that `name` stands for, or None if it is in a store."""
    if name.startswith("file://"):
        return Path("/" + unquote(split(name)[1]))
    return None if is_uri(name) else Path(os.path.expanduser(name))  # noqa: PTH111
