"""`load`: a fit that was saved."""

from __future__ import annotations

from os import PathLike
from typing import Any

from refimpl._backend import require_backend
from refimpl._types import Backend
from refimpl.families import Family
from refimpl.results.storage.archive import reading
from refimpl.results.storage.design import read_design
from refimpl.results.storage.fits import SavedAverage, SavedPath, SavedProjection

_KINDS = {"average": SavedAverage, "projection": SavedProjection, "path": SavedPath}


def load(
    path: str | PathLike[str],
    *,
    trusted: bool = False,
    family: Family | None = None,
    backend: Backend = "cython",
) -> Any:
    """Open an average, a projection or a path that its ``save`` method wrote.

    The result predicts what the original did, and gives the same report.

    Parameters
    ----------
    path : str or path
    trusted : bool
        A formula is code. By default a file is refused if its formula calls anything but the
        functions that the manual lists as safe, or if it was edited after it was saved. Pass True
        only for a file whose maker you trust.
    family : Family, optional
        If the fit had a family of your own, that family. A file cannot hold its code.
    backend : "cython" or "reference"

    Returns
    -------
    Average, Projection or Path

    Examples
    --------
    >>> import refimpl as ri, tempfile
    >>> hald = ri.datasets.load("hald")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     ri.bma("y ~ .", hald).save(f"{folder}/hald.fit")
    ...     fit = ri.load(f"{folder}/hald.fit")
    >>> fit.predict(hald[:2])["mean"].round().tolist()
    [79.0, 73.0]
    """
    require_backend(backend)
    trusted = trusted is True
    with reading(path, trusted) as document:
        design, kind = read_design(document["design"], trusted, family), document["kind"]
        return _KINDS[kind](document[kind], design, backend, trusted)
