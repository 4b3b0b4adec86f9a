"""Cython kernels, each with the name and the arguments of a twin in plain Python.

The twins of `x.pyx` are in `x_python.py` or, where the textbook's functions serve, in
`reference/x.py`.

On x86-64 each kernel is also compiled for AVX2, enumeration for AVX-512, and linkage for its VNNI.
The folders of the builds that the processor can run go first on this package's path.
``REFIMPL_SIMD=0`` keeps the portable builds, and ``REFIMPL_SIMD=avx2`` stops at those.
"""

import os
from importlib.util import find_spec

# An installation with no kernels still has the twins.
if (_limit := os.environ.get("REFIMPL_SIMD")) != "0" and find_spec("refimpl._kernels._cpu"):
    from refimpl._kernels._cpu import instruction_sets

    for _name in instruction_sets()[: 1 if _limit == "avx2" else None]:
        __path__.insert(0, os.path.join(__path__[-1], _name))
