"""The AVX2 builds of the kernels land here; the parent package imports them."""
