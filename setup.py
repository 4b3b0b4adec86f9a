"""Compile the Cython kernels: once for any processor and, on x86-64, again for wider vectors.

With REFIMPL_KERNELS=0 in the environment nothing is compiled, and no C compiler is needed.
"""

import os
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

KERNELS = Path("refimpl/_kernels")
FLAGS = ["-O3", "-g0", "-fno-math-errno", "-ffp-contract=fast", "-Wno-psabi"]
AVX2 = ["-mavx2", "-mfma"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512dq", "-DVECTOR_LANES=8"]
VNNI = [*AVX2, "-mavx512f", "-mavx512vnni"]
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "initializedcheck": False,
    "cdivision": True,
    "auto_pickle": False,
}
# Memoryview support is most of a small module's compile time, so all modules share one copy.
SHARED = "refimpl._kernels._shared"


def extension(name, sources, flags=()):
    return Extension(
        name,
        sources,
        include_dirs=[str(KERNELS)],
        depends=[str(header) for header in KERNELS.glob("*.h")],
        extra_compile_args=[*FLAGS, *flags],
    )


def wider(plain, name, flags):
    """The same C, compiled into a folder that `_kernels/__init__.py` prefers where it can."""
    source = Path(plain.sources[0])
    # A file of its own keeps the builds from sharing one object file.
    wrapper = source.with_suffix(f".{name}.c")
    if not wrapper.exists() or wrapper.stat().st_mtime < source.stat().st_mtime:
        wrapper.write_text(f'#include "{source.name}"\n')
    return extension(f"refimpl._kernels.{name}.{source.stem}", [str(wrapper)], flags)


def extensions(sources):
    modules = [extension(f"refimpl._kernels.{path.stem}", [str(path)]) for path in sources]
    plain = cythonize(
        [*modules, extension(SHARED, [str(KERNELS / "_shared.c")])],
        build_dir="build",
        compiler_directives=DIRECTIVES,
        shared_utility_qualified_name=SHARED,
    )
    if not sysconfig.get_platform().endswith("x86_64"):
        return plain
    avx2 = [wider(module, "avx2", AVX2) for module in plain if "._kernels._" not in module.name]
    avx512 = [wider(m, "avx512", AVX512) for m in plain if m.name.endswith(".enumeration")]
    vnni = [wider(m, "vnni", VNNI) for m in plain if m.name.endswith(".linkage")]
    return plain + avx2 + avx512 + vnni


if __name__ == "__main__":
    compiled = os.environ.get("REFIMPL_KERNELS", "").strip() != "0"
    if compiled and sysconfig.get_platform().startswith("win"):
        raise SystemExit(
            "refimpl's kernels need gcc or clang, so on Windows they need WSL. To install without "
            "them, set the environment variable REFIMPL_KERNELS to 0 and install again."
        )
    setup(
        ext_modules=extensions(sorted(KERNELS.glob("*.pyx"))) if compiled else [],
        options={"build_ext": {"parallel": os.cpu_count()}},
    )
