"""The container: a zip of one JSON document, and of the arrays that it refers to as .npy files."""

from __future__ import annotations

import json
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from io import BytesIO
from pathlib import Path
from secrets import token_hex
from typing import IO, Any

import numpy as np

import refimpl
from refimpl._types import Array
from refimpl.errors import Hint, InputError

FORMAT, VERSION = "refimpl fit", 1
MAX_BYTES = 8 * 10**9
Document = dict[str, Any]
File = str | os.PathLike[str]


@contextmanager
def replacing(path: File) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` once it is whole. Until then the old one stays."""
    target = Path(os.path.realpath(_named(path)))
    draft = target.parent / f".{target.name[:64]}.{token_hex(4)}.part"
    try:
        if target.exists() and not target.is_file():
            raise InputError(f"Cannot write {path}: it is not an ordinary file. Name one.")
        try:
            with open(draft, "xb") as file:
                if target.exists():
                    draft.chmod(target.stat().st_mode)
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def write(path: File, document: Document) -> None:
    """Equal arrays are stored once, and equal documents give equal bytes."""
    names: dict[bytes, str] = {}

    def add(name: str, content: bytes) -> None:
        archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, 1)

    def stored(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        kind = {"b": "?", "i": "<i8", "u": "u1", "f": "<f8"}[value.dtype.kind]
        np.save(buffer := BytesIO(), value.astype(kind, order="C", copy=False), allow_pickle=False)
        if (digest := sha256(buffer.getbuffer()).digest()) not in names:
            names[digest] = f"{len(names)}.npy"
            add(names[digest], buffer.getvalue())
        return {"npy": names[digest]}

    head = {"format": FORMAT, "version": VERSION, "written_by": f"refimpl {refimpl.__version__}"}
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        plain = json.loads(json.dumps(head | document, default=stored, allow_nan=False))
        add("fit.json", json.dumps(plain | {"checksum": _checksum(plain, archive)}).encode())


def _checksum(plain: Document, archive: zipfile.ZipFile) -> int:
    """The zip's own checksums show damage, but not an edit, after which they are made anew."""
    arrays = {m.filename: m.CRC for m in archive.infolist() if m.filename.endswith(".npy")}
    return zlib.crc32(json.dumps([plain, arrays], sort_keys=True).encode())


@contextmanager
def reading(path: File, trusted: bool) -> Iterator[Document]:
    """The document with its arrays. Whatever fails in the block is reported as damage."""

    def array(item: Document) -> Any:
        if item.keys() != {"npy"}:
            return item
        values = np.load(BytesIO(archive.read(item["npy"])), allow_pickle=False)
        require(values.dtype.kind in "biuf", "an array does not hold numbers")
        kinds = {"b": bool, "i": np.intp, "u": np.uint8, "f": float}
        return values.astype(kinds[values.dtype.kind])

    try:
        file = open(_named(path), "rb")  # noqa: SIM115
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    try:
        with file, zipfile.ZipFile(file) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise InputError(f"{path} unpacks to over {MAX_BYTES // 10**9} GB, the limit.")
            head = json.loads(text := archive.read("fit.json"))
            require(head["format"] == FORMAT and head["version"] >= 1, "it is of another format")
            if head["version"] > VERSION:
                raise InputError(
                    f"{path} has format version {head['version']}, from a newer release "
                    f"({head.get('written_by')}). This one reads up to {VERSION}. Upgrade refimpl."
                )
            yield json.loads(text, object_hook=array)
            # This comes last, so that a fault with a message of its own gets that message.
            recorded = head.pop("checksum", None)
            if not trusted and recorded not in (None, _checksum(head, archive)):
                raise InputError(
                    f"{path} is damaged, or was edited after it was saved. Save the fit anew. If "
                    "you trust the edit, pass ",
                    Hint("trusted", True),
                    ".",
                )
    except InputError:
        raise
    except Exception as error:  # a wrong value can fail in any way
        raise InputError(
            f"{path} is damaged, or is not a fit that refimpl saved ({str(error)[:120]}). Copy it "
            "again, or save the fit anew."
        ) from None


def require(condition: object, fault: str) -> None:
    """Inside `reading`, report a fault as damage."""
    if not condition:
        raise ValueError(fault)


def checked(array: Array, *shape: int, top: int | None = None, bottom: int = 0) -> Array:
    """An array of this shape, with -1 for any length: of floats, or of indices below `top`."""
    fits = array.ndim == len(shape) and all(
        n in (-1, m) for n, m in zip(shape, array.shape, strict=True)
    )
    require(fits and array.dtype == (float if top is None else np.intp), "an array is misshapen")
    inside = ~np.isnan(array) if top is None else (bottom <= array) & (array < top)
    require(inside.all(), "a number is out of range")
    return np.ascontiguousarray(array)


def _named(path: File) -> File:
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise InputError(f"A {type(path).__name__} is no file name. Give one such as 'model.fit'.")
    return os.path.expanduser(path)
