"""What the processor can run."""

cdef extern from *:
    """
    #if defined(__x86_64__)
    #define HAS_AVX2 (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    #define HAS_AVX512 (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq"))
    #define HAS_VNNI (__builtin_cpu_supports("avx512vnni") != 0)
    #else
    #define HAS_AVX2 0
    #define HAS_AVX512 0
    #define HAS_VNNI 0
    #endif
    """
    const bint HAS_AVX2, HAS_AVX512, HAS_VNNI


def instruction_sets():
    """Those for which kernels are built, the narrowest first."""
    return ["avx2", "avx512", "vnni"][: HAS_AVX2 * (1 + HAS_AVX512 * (1 + HAS_VNNI))]
