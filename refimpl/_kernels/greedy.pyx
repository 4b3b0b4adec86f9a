"""Twin of greedy_python.py.

The twin updates every item at every step. Here the items lie in panels of 16, and a panel catches
up only when it may hold the next item: pivots only fall, so an old one is an upper bound. It then
takes all the steps that it missed while it is in cache.
"""

import numpy as np

from refimpl._kernels import greedy_python

from cython cimport final
from libc.math cimport INFINITY, sqrt

from refimpl._kernels.columns cimport BLOCK, combine, multiply

cdef enum:
    PANEL = BLOCK

cdef double SOUND = greedy_python.SOUND


cdef struct Panel:
    double diagonal[PANEL]
    double pivots[PANEL]
    double top  # the largest pivot
    Py_ssize_t best  # whose it is
    Py_ssize_t rows  # of the factor, that are there


@final
cdef class Search:
    """Features, if there are any, are the first `depth` rows of each panel's factor."""

    cdef const double[:, :] A
    cdef Panel* panels
    cdef double* factor  # panels by rows by PANEL
    cdef double* multiples  # for each step, of the rows of the factor, which give its own row
    cdef double* gains
    cdef Py_ssize_t* path
    cdef Py_ssize_t items, count, depth, height, done
    cdef bint features

    cdef inline Py_ssize_t width(self, Py_ssize_t p) noexcept nogil:
        return min(PANEL, self.items - PANEL * p)

    cdef inline void rank(self, Panel* panel) noexcept nogil:
        cdef Py_ssize_t i, best = 0
        cdef double top = panel.pivots[0]
        for i in range(1, PANEL):
            best = i if panel.pivots[i] > top else best
            top = max(top, panel.pivots[i])
        panel.top, panel.best = top, best

    cdef bint start(self) noexcept nogil:
        cdef Py_ssize_t p, i, d, j
        cdef double square
        cdef bint sound = True
        for p in range(self.count):
            for i in range(PANEL):
                j, square = PANEL * p + i, 0
                for d in range(self.depth if j < self.items else 0):
                    square += self.A[d, j] * self.A[d, j]
                if j < self.items and not self.features:
                    square = self.A[j, j]
                self.panels[p].diagonal[i] = self.panels[p].pivots[i] = square
                sound &= 0 <= square < INFINITY
            self.panels[p].rows = 0
        for p in range(self.count):
            self.rank(&self.panels[p])
        return sound

    cdef bint catch_up(self, Py_ssize_t p) noexcept nogil:
        cdef Panel* panel = &self.panels[p]
        cdef double* F = self.factor + p * self.height * PANEL
        cdef double* row
        cdef double scale
        cdef const double* multiples
        cdef Py_ssize_t r, i, first = 0, width = self.width(p), end = self.depth + self.done
        cdef bint sound = True
        for r in range(panel.rows, self.depth):
            for i in range(PANEL):
                F[r * PANEL + i] = self.A[r, PANEL * p + i] if i < width else 0
        for r in range(max(panel.rows, self.depth), end):
            row, multiples = F + r * PANEL, self.multiples + (r - self.depth) * self.height
            if r == max(panel.rows, self.depth) or r == first + 2:  # two rows share each load
                first = r
                multiply(multiples, 1, self.height, min(2, end - r), r, F, row, False)
            for i in range(0 if self.features else width):
                row[i] += self.A[self.path[r - self.depth], PANEL * p + i]
            combine(row, row, F + first * PANEL, PANEL, PANEL, r - first, multiples + first, 1)
            scale = 1 / sqrt(self.gains[r - self.depth])
            for i in range(PANEL):
                row[i] *= scale
                panel.pivots[i] -= row[i] * row[i]
        panel.rows = self.depth + self.done
        for i in range(PANEL):
            sound &= panel.pivots[i] >= -SOUND * panel.diagonal[i]
        self.rank(panel)
        return sound

    cdef Py_ssize_t lead(self) noexcept nogil:
        """The first panel with the largest pivot, up to date; or -1 after a fault."""
        cdef Py_ssize_t p, best = 0
        cdef double top
        for p in range(1, self.count):
            best = p if self.panels[p].top > self.panels[best].top else best
        if not self.catch_up(best):
            return -1
        for p in range(self.count):
            top = self.panels[best].top
            if self.panels[p].top > top or (self.panels[p].top == top and p < best):
                if not self.catch_up(p):
                    return -1
                if self.panels[p].top > top or (self.panels[p].top == top and p < best):
                    best = p
        return best

    cdef bint take(self, Py_ssize_t p) noexcept nogil:
        cdef Panel* panel = &self.panels[p]
        cdef Py_ssize_t r, other, i = panel.best, item = PANEL * p + i
        cdef double* column = self.factor + p * self.height * PANEL + i
        cdef double* multiples = self.multiples + self.done * self.height
        cdef double gap, limit = SOUND * SOUND * panel.diagonal[i]
        cdef bint sound = panel.top > SOUND * panel.diagonal[i]
        for r in range(0 if self.features else self.done):
            other = self.path[r]
            gap = self.A[item, other] - self.A[other, item]
            sound &= gap * gap <= limit * self.panels[other // PANEL].diagonal[other % PANEL]
        for r in range(panel.rows):
            multiples[r] = column[r * PANEL] if r < self.depth else -column[r * PANEL]
        self.path[self.done], self.gains[self.done] = item, panel.top
        self.done += 1
        sound &= self.catch_up(p)
        panel.pivots[i] = 0
        self.rank(panel)
        return sound


def pivot_items(A, bint features, Py_ssize_t most, double least):
    cdef Search search = Search.__new__(Search)
    search.A, search.features = A, features
    search.items, search.depth = search.A.shape[1], search.A.shape[0] * features
    search.count, search.height = search.items // PANEL + 1, search.depth + most
    cdef Py_ssize_t p, sizes = search.count * (sizeof(Panel) // 8)
    path, gains = np.empty(most + 1, dtype=np.intp), np.empty(most + 1)
    cdef Py_ssize_t[::1] own_path = path
    cdef double[::1] own_gains = gains
    cdef double[::1] memory = np.empty(sizes + 8 + search.height * (search.count * PANEL + most))
    search.path, search.gains, search.panels = &own_path[0], &own_gains[0], <Panel*> &memory[0]
    search.factor = &memory[sizes] + (64 - <size_t> &memory[sizes] % 64) // 8  # on a cache line
    search.multiples = search.factor + search.height * search.count * PANEL
    cdef bint sound
    with nogil:
        sound = search.start()
        while sound and search.done < most:
            p = search.lead()
            if p >= 0 and not search.panels[p].top > least:
                break
            sound = p >= 0 and search.take(p)
    return (path[: search.done], gains[: search.done]) if sound else None
