# Random numbers without the GIL: xoshiro256++, seeded from the caller's NumPy generator.
#
# NumPy's C API takes about twice as long for what a horseshoe sweep draws for each slope, and
# it cannot seed a new stream without the GIL, as enumeration does for each branch.

from libc.math cimport M_PI, exp, fabs, log, sqrt
from libc.stdint cimport uint64_t


cdef struct Random:
    uint64_t a, b, c, d
    double spare  # the second normal of a pair, or 0 if it is used


cdef inline Random seeded(object rng):
    words = rng.integers(1, 2**63, size=4).tolist()
    return Random(words[0], words[1], words[2], words[3], 0.0)


cdef inline uint64_t random_bits(Random* r) noexcept nogil:
    cdef uint64_t total = r.a + r.d, shifted = r.b << 17
    cdef uint64_t result = ((total << 23) | (total >> 41)) + r.a
    r.c ^= r.a
    r.d ^= r.b
    r.b ^= r.c
    r.a ^= r.d
    r.c ^= shifted
    r.d = (r.d << 45) | (r.d >> 19)
    return result


cdef inline double uniform(Random* r) noexcept nogil:
    """Strictly between 0 and 1."""
    return (<double> <long long> (random_bits(r) >> 12) + 0.5) * (1.0 / 4503599627370496.0)


cdef inline double exponential(Random* r) noexcept nogil:
    return -log(uniform(r))


cdef inline double normal(Random* r) noexcept nogil:
    """Marsaglia's polar method."""
    cdef double x = r.spare, y, radius = 2
    if x != 0:
        r.spare = 0
        return x
    while radius >= 1:
        x, y = 2 * uniform(r) - 1, 2 * uniform(r) - 1
        radius = x * x + y * y
    radius = sqrt(-2 * log(radius) / radius)
    r.spare = y * radius
    return x * radius


cdef inline double half_cauchy(Random* r) noexcept nogil:
    """The slope of a uniform point in a quarter disc."""
    cdef double x = 1, y = 1
    while x * x + y * y >= 1:
        x, y = uniform(r), uniform(r)
    return y / x


cdef inline double gamma(Random* r, double shape) noexcept nogil:
    """Unit scale, by Marsaglia and Tsang's method."""
    cdef double boost = 1, x, v, u
    if shape == 1:
        return exponential(r)
    if shape < 1:
        boost = uniform(r) ** (1 / shape)
        shape += 1
    cdef double d = shape - 1.0 / 3, c = 1 / sqrt(9 * d)
    while True:
        x = normal(r)
        v = 1 + c * x
        if v > 0:
            v, u, x = v * v * v, uniform(r), x * x
            if u < 1 - 0.0331 * x * x or log(u) < x / 2 + d * (1 - v + log(v)):
                return boost * d * v


cdef inline double random_polya_gamma(Random* r, double trials, double eta) noexcept nogil:
    """The series of horseshoe_python.polya_gamma, cut as soon as its terms are small."""
    cdef double z = max(fabs(eta), 1e-2), e = exp(-z), t = (1 - e) / (1 + e)
    cdef double mean = t / (2 * z), variance = (2 * t - z * (1 - t * t)) / (4 * z * z * z)
    cdef double head = 0, factor
    cdef int k
    for k in range(<int> min(3 + z / 2, 20.0)):
        factor = 1 / (2 * M_PI * M_PI * (k + 0.5) * (k + 0.5) + z * z / 2)
        head += gamma(r, trials) * factor
        mean -= factor
        variance -= factor * factor
    return head + gamma(r, trials * mean * mean / variance) * variance / mean


cdef inline uint64_t word(uint64_t term) noexcept nogil:
    """Random bits for a term. A model's key is their exclusive or, so a move updates it at once."""
    term = (term + 1) * 0x9E3779B97F4A7C15ULL
    term = (term ^ term >> 30) * 0xBF58476D1CE4E5B9ULL
    term = (term ^ term >> 27) * 0x94D049BB133111EBULL
    return term ^ term >> 31


cdef inline Py_ssize_t bisect(const double[::1] ends, double x) noexcept nogil:
    """The first place whose value is more than x, or else the last."""
    cdef Py_ssize_t middle, low = 0, high = ends.shape[0] - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if ends[middle] <= x else (low, middle)
    return low
