"""What the processor can run."""

cdef extern from *:
    """
    #if defined(__x86_64__)
    #define HAS_AVX2 (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    #else
    #define HAS_AVX2 0
    #endif
    """
    const bint HAS_AVX2


def has_avx2():
    return HAS_AVX2
