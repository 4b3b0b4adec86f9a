/* Inner products of columns of 7-bit integers, for bands.pxi. They need AVX2, or better VNNI.

   Columns lie in panels of PANEL. A panel has, for each four rows in turn, a 32-bit word from each
   of its columns. Seven bits read the same signed and unsigned, and pairs of products fit in 16. */
#ifndef REFIMPL_BYTES_H
#define REFIMPL_BYTES_H
#include "simd.h"

#if defined(__AVX512VNNI__)
#include <immintrin.h>
enum { HAS_BYTES = 1, PANEL = 32, STRIP = 8 };
#define ADD_PRODUCTS(sum, a, b) _mm512_dpbusd_epi32((__m512i)(sum), (__m512i)(a), (__m512i)(b))
#elif defined(__AVX2__)
#include <immintrin.h>
enum { HAS_BYTES = 1, PANEL = 16, STRIP = 4 };
#define ADD_PRODUCTS(sum, a, b) (sum) + (words)_mm256_madd_epi16( \
    _mm256_maddubs_epi16((__m256i)(a), (__m256i)(b)), _mm256_set1_epi16(1))
#else
enum { HAS_BYTES = 0, PANEL = 8, STRIP = 4 };
#define ADD_PRODUCTS(sum, a, b) ((void)(a), (void)(b), (sum))
#endif

typedef int32_t words __attribute__((vector_size(2 * PANEL), aligned(4), may_alias));

/* The products of STRIP columns, from `strip` on in their panel, with a whole panel. */
static __attribute__((noinline)) void multiply_bytes(
    const int32_t *strip, const int32_t *panel, int64_t depth, int32_t *out
) {
    words sums[2 * STRIP] = {0};
    for (int64_t k = 0; k < depth; k++, strip += PANEL, panel += PANEL) {
#pragma GCC unroll 16
        for (int i = 0; i < 2 * STRIP; i++) {
            words a = strip[i / 2] + (words){0}, b = ((const words *)panel)[i % 2];
            sums[i] = (words)(ADD_PRODUCTS(sums[i], b, a));
        }
    }
#pragma GCC unroll 16
    for (int i = 0; i < 2 * STRIP; i++) ((words *)out)[i] = sums[i];
}
#endif
