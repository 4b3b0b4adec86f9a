# One least-squares fit, kept up to date as terms come and go, and the fits one move away from it.
#
# It holds the coordinates W of each live column in an orthonormal basis of the model. They come
# from inner products, as in a Cholesky factor, so a step costs the model's size times the number of
# live columns. Only where a difference of squares would lose digits is the basis Q itself formed.
#
# A coordinate is good to a fixed number of decimals. So the error in what the model leaves of a
# column's square grows with the root of the `peak` that this has reached since it was last exact.

from libc.math cimport log, sqrt
from libc.string cimport memcpy, memmove, memset

from refimpl._kernels.columns cimport combine
from refimpl._kernels.dense cimport add_multiple, dot
from refimpl._kernels.simd cimport LANES, any_lane, less, load, splat, store, vabs, vec, vmax
from refimpl._kernels.span cimport Span, invert, push, remove_span

cdef double DELICATE = 1e-6  # a difference of squares below this share of its terms is recomputed
cdef double LASTING = 1e-4  # likewise for one that later steps will build on
cdef double TOLERANCE = RANK_TOLERANCE**2


cdef struct Live:  # the terms and moves of one stretch. Terms are numbered by their place here
    const Py_ssize_t* terms  # those that may move, and then those that are in and may not
    Py_ssize_t count, fixed
    const Py_ssize_t* joint  # rows of `stride` terms, padded with -1
    Py_ssize_t moves, stride


cdef inline void rotate(double* a, double* b, double c, double s, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        a[i], b[i] = c * a[i] + s * b[i], c * b[i] - s * a[i]


@cython.final
cdef class Neighbours:
    cdef Gram gram
    cdef Span span  # Q, for as many of the first basis vectors as are up to date
    cdef bint has_residual
    cdef Py_ssize_t count, size, fixed, inverted, dormant_count, wide_count, entries
    cdef double[:, ::1] W, Q, R, inverse, small
    cdef double[:, ::1] redundant  # a row of coordinates for each dormant column
    cdef double[::1] left, peak, products, lost, z, residual, scratch, squares, slopes, inner
    cdef Py_ssize_t[::1] chosen  # the live columns: each term's first, and then the others
    cdef Py_ssize_t[::1] starts, members  # move m has the columns members[starts[m]:starts[m + 1]]
    cdef Py_ssize_t[::1] wide, corners  # the moves of several columns, and their places in `inner`
    cdef Py_ssize_t[::1] place, basis, sources  # by column and by basis vector, live or not
    cdef Py_ssize_t[::1] dormant  # the columns that are in the model but redundant
    cdef Py_ssize_t[::1] present  # by original: how many of its copies are in
    cdef double u
    # By move, for the model after that move; `volume` is with its terms over without them.
    cdef double[::1] rank, share, volume
    cdef double[::1] inner_peak  # like `peak`, for each entry of `inner`
    cdef int[:, ::1] pairs  # the two columns of each such entry

    def __init__(self, Gram gram, joint, int max_rank):
        cdef Py_ssize_t count = len(gram.owners), n = len(gram.response)
        widths = np.diff(gram.starts)
        widths = np.concatenate([widths, np.append(widths, 0)[joint].sum(axis=1)])
        widest, moves = widths.max(), len(widths)
        room = max_rank + widest + 1
        self.gram, self.W, self.Q = gram, np.zeros((room, count + 16)), np.empty((room, n))
        self.R, self.inverse = np.empty((2, room, room))
        self.redundant = np.empty((count, room))
        self.small = np.empty((5, (widest + 1) * (room + 1)))
        self.span = Span(n, room, 0, TOLERANCE, &self.Q[0, 0], &self.R[0, 0])
        self.left, self.peak, self.products, self.lost = np.ones((4, count + LANES))
        self.residual, self.scratch = np.empty((2, n))
        self.z, self.squares, self.slopes = np.empty((3, room))
        self.inner, self.inner_peak = np.empty((2, widths @ widths))
        self.pairs = np.empty((widths @ widths, 2), dtype=np.intc)
        self.chosen, self.place, self.dormant, self.present = np.empty((4, count), dtype=np.intp)
        self.starts, self.wide, self.corners = np.zeros((3, moves + 1), dtype=np.intp)
        self.members = np.empty(widths.sum(), dtype=np.intp)
        self.basis, self.sources = np.empty((2, room), dtype=np.intp)
        self.rank, self.share, self.volume = np.ones((3, moves + LANES))

    cdef void restart(self, const Live* live) noexcept nogil:
        """Begin again, with other live terms, from the model of the fixed ones."""
        cdef Py_ssize_t i, t, term, column, at = 0, moving = live.count, total = live.count
        for t in range(live.count + live.fixed):
            term = live.terms[t]
            for column in range(self.gram.starts[term], self.gram.starts[term + 1]):
                i = t if t < live.count and at == self.starts[t] else total
                total += i == total
                self.chosen[i], self.place[i], self.lost[i] = column, -1, 0
                self.left[i], self.peak[i] = self.gram.squares[column], 1
                self.products[i] = self.gram.products[column]
                if t < live.count:
                    self.members[at], at, moving = i, at + 1, total
                    self.starts[t + 1] = at
        self.list_wide_moves(live)
        memset(&self.present[0], 0, self.gram.originals.shape[0] * sizeof(i))
        self.size = self.span.rank = self.fixed = self.inverted = self.dormant_count = 0
        self.count, self.has_residual = total, False
        self.u = dot(&self.gram.response[0], &self.gram.response[0], self.span.length)
        for i in range(moving, total):
            self.enter(i, 1)
        self.count, self.fixed, self.dormant_count = moving, self.size, 0

    cdef void list_wide_moves(self, const Live* live) noexcept nogil:
        """Give the joint moves their columns, and find the inner products within each move."""
        cdef Py_ssize_t i, j, m, t, at = self.starts[live.count]
        cdef Py_ssize_t* columns = &self.sources[0]
        for m in range(live.count, live.moves):
            for i in range(live.stride):
                t = live.joint[(m - live.count) * live.stride + i]
                if t >= 0:
                    memcpy(
                        &self.members[at], &self.members[self.starts[t]], self.width(t) * sizeof(t)
                    )
                    at += self.width(t)
            self.starts[m + 1] = at
        self.wide_count = at = 0
        for m in range(live.moves):
            if self.width(m) > 1:
                self.wide[self.wide_count], self.corners[m] = m, at
                self.wide_count += 1
                for i in range(self.width(m)):
                    columns[i] = self.chosen[self.column(m, i)]
                    self.gram.fetch(columns[i], columns, i + 1, &self.inner[at])
                    for j in range(i + 1):
                        self.pairs[at, 0], self.pairs[at, 1] = self.column(m, i), self.column(m, j)
                        self.inner_peak[at], at = 1, at + 1
        self.entries = at

    cdef inline Py_ssize_t width(self, Py_ssize_t move) noexcept nogil:
        return self.starts[move + 1] - self.starts[move]

    cdef inline Py_ssize_t column(self, Py_ssize_t move, Py_ssize_t k) noexcept nogil:
        return self.members[self.starts[move] + k]

    cdef inline Py_ssize_t owner(self, Py_ssize_t column) noexcept nogil:
        return self.gram.owners[self.chosen[column]]

    cdef inline double* coordinates(self, Py_ssize_t k) noexcept nogil:
        return &self.W[k, 0]

    cdef inline void tally(self, Py_ssize_t column, Py_ssize_t step) noexcept nogil:
        """Count a term as present, or no longer so, if this is the last of its columns."""
        if self.chosen[column] + 1 == self.gram.starts[self.owner(column) + 1]:
            self.present[self.gram.originals[self.owner(column)]] += step

    cdef void flip(self, Py_ssize_t term, bint entering) noexcept nogil:
        cdef Py_ssize_t k
        if not entering:
            self.remove(term)
        for k in range(self.width(term) if entering else 0):
            self.enter(self.column(term, k), 1)

    cdef double log_volume(self) noexcept nogil:
        cdef Py_ssize_t k
        cdef double total = 0, product = 1
        for k in range(self.size):
            product *= self.R[k, k]
            if product < 1e-200:
                total, product = total + log(product), 1
        return 2 * (total + log(product))

    cdef void form_basis(self) noexcept nogil:
        """Bring Q and the response's residual up to date."""
        cdef Py_ssize_t k
        if self.has_residual:
            return
        for k in range(self.span.rank, self.size):
            push(&self.span, self.gram.columns.column(self.sources[k]))
        memcpy(&self.residual[0], &self.gram.response[0], self.span.length * sizeof(double))
        self.u = remove_span(&self.span, &self.residual[0], &self.z[0])
        self.has_residual = True

    cdef double push_column(self, Span* span, Py_ssize_t column) noexcept nogil:
        """`push`, which also remembers what a redundant column depends on."""
        cdef Py_ssize_t k, source = self.chosen[column], rank = span.rank
        cdef double pivot = push(span, self.gram.columns.column(source))
        cdef double* slopes = &self.R[rank, 0]
        self.sources[rank] = source
        if pivot == 0:
            for k in range(rank - 1, -1, -1):
                slopes[k] /= self.R[k, k]
                add_multiple(slopes, -slopes[k], &self.R[k, 0], k)
            self.gram.remember(source, &self.sources[0], slopes, rank)
        return pivot

    cdef void enter(self, Py_ssize_t column, bint is_new) noexcept nogil:
        """Add a column of a term that is entering, or else try a dormant one again."""
        cdef Py_ssize_t source = self.chosen[column]
        if (
            is_new and self.left[column] < DELICATE
            and self.gram.is_spanned(source, &self.present[0])
        ) or not self.add_column(column):
            self.dormant[self.dormant_count], self.lost[column] = column, 0
            self.dormant_count += 1
        self.tally(column, is_new)

    cdef bint add_column(self, Py_ssize_t column) noexcept nogil:
        """False if it is redundant."""
        cdef Py_ssize_t i, k = self.size, n = self.span.length
        cdef double* w = self.coordinates(k)
        cdef double scale
        if self.left[column] < LASTING:
            self.form_basis()
            if self.push_column(&self.span, column) == 0:
                return False
            self.gram.columns.products(&self.Q[k, 0], &self.chosen[0], self.count, w)
            self.z[k] = dot(&self.Q[k, 0], &self.residual[0], n)
        else:
            self.gram.fetch(self.chosen[column], &self.chosen[0], self.count, w)
            for i in range(k):
                self.R[k, i], self.slopes[i] = self.W[i, column], -self.W[i, column]
            memset(w + self.count, 0, 16 * sizeof(double))
            combine(w, w, self.coordinates(0), self.W.shape[1], self.count, k, &self.slopes[0], 1)
            self.R[k, k] = sqrt(w[column])
            scale = 1 / self.R[k, k]
            for i in range(self.count):
                w[i] *= scale
            self.z[k] = self.products[column] * scale
        for i in range(self.dormant_count):
            w[self.dormant[i]] = 0
        self.place[column], self.basis[k], self.sources[k] = k, column, self.chosen[column]
        self.size += 1
        self.account(k, -1)
        return True

    cdef void account(self, Py_ssize_t k, double sign) noexcept nogil:
        """Take basis vector k out of every residual, or put it back."""
        cdef Py_ssize_t i
        cdef const double* w = self.coordinates(k)
        cdef double* left = &self.left[0]
        cdef double* peak = &self.peak[0]
        cdef double* inner = &self.inner[0]
        cdef const int* pairs = &self.pairs[0, 0]
        for i in range(self.count):
            left[i] += sign * w[i] * w[i]
            peak[i] = max(peak[i], left[i])
        add_multiple(&self.products[0], sign * self.z[k], w, self.count)
        for i in range(self.entries):
            inner[i] += sign * w[pairs[2 * i]] * w[pairs[2 * i + 1]]
        peak = &self.inner_peak[0]
        for i in range(self.entries if sign > 0 else 0):
            peak[i] = max(peak[i], inner[i])
        self.u, self.has_residual = self.u + sign * self.z[k] * self.z[k], False
        if self.u < LASTING and self.z[k] != 0:
            self.form_basis()

    cdef void remove(self, Py_ssize_t term) noexcept nogil:
        cdef Py_ssize_t k, column, waiting = self.dormant_count
        for k in range(self.width(term)):
            self.tally(self.column(term, k), -1)
            if self.place[self.column(term, k)] >= 0:
                self.remove_column(self.column(term, k))
        self.dormant_count = 0
        for k in range(waiting):
            column = self.dormant[k]
            if self.owner(column) == self.owner(term):
                continue
            if self.lost[column] > TOLERANCE:
                self.enter(column, 0)
            else:
                self.dormant[self.dormant_count] = column
                self.dormant_count += 1

    cdef void remove_column(self, Py_ssize_t column) noexcept nogil:
        """Rotate what only this column adds into the last basis vector, and drop that."""
        cdef Py_ssize_t i, j, first = self.place[column], last = self.size - 1
        cdef bint in_use = self.span.rank == self.size
        cdef double c, s, length
        self.place[column], self.inverted = -1, min(self.inverted, first - self.fixed)
        for i in range(first, last):
            memmove(&self.R[i, 0], &self.R[i + 1, 0], (i + 2) * sizeof(double))
            self.basis[i], self.sources[i] = self.basis[i + 1], self.sources[i + 1]
            self.place[self.basis[i]] = i
        for i in range(first, last):
            length = sqrt(self.R[i, i] * self.R[i, i] + self.R[i, i + 1] * self.R[i, i + 1])
            c, s = self.R[i, i] / length, self.R[i, i + 1] / length
            for j in range(i, last):
                rotate(&self.R[j, i], &self.R[j, i + 1], c, s, 1)
            rotate(&self.z[i], &self.z[i + 1], c, s, 1)
            rotate(self.coordinates(i), self.coordinates(i + 1), c, s, self.count)
            if in_use:
                rotate(&self.Q[i, 0], &self.Q[i + 1, 0], c, s, self.span.length)
        self.size, self.span.rank = last, last if in_use else min(self.span.rank, first)
        for i in range(self.dormant_count):
            self.lost[self.dormant[i]] += self.W[last, self.dormant[i]] ** 2
        self.account(last, 1)

    cdef void try_births(self, const double* free, Py_ssize_t terms) noexcept nogil:
        """Fill in the neighbour after each move for which `free` is 1."""
        cdef Py_ssize_t i, t
        cdef vec pivot, peak, product, share, u = splat(self.u), rank = splat(self.size + 1)
        for t in range(0, terms, 4):
            pivot, product = load(&self.left[t]), load(&self.products[t])
            share, peak = u - product * product / pivot, load(&self.peak[t])
            store(&self.share[t], share)
            store(&self.volume[t], pivot)
            store(&self.rank[t], rank)
            if any_lane(
                less(splat(0.0), load(free + t))
                & (less(pivot * vabs(pivot), splat(DELICATE * DELICATE) * peak)
                   | less(share, splat(DELICATE) * u))
            ):
                for i in range(t, min(t + LANES, terms)):
                    if free[i] and self.width(i) == 1 and self.is_delicate(i):
                        self.try_single(i)
        for i in range(self.wide_count):
            t = self.wide[i]
            if free[t] and not self.try_wide(t):
                self.try_carefully(t)

    cdef inline bint is_delicate(self, Py_ssize_t move) noexcept nogil:
        return (
            self.volume[move] < DELICATE * sqrt(self.peak[move])
            or self.share[move] < DELICATE * self.u
        )

    cdef inline void try_single(self, Py_ssize_t term) noexcept nogil:
        if self.gram.is_spanned(self.chosen[term], &self.present[0]):
            self.rank[term], self.share[term], self.volume[term] = self.size, self.u, 0
        else:
            self.try_carefully(term)

    cdef bint try_wide(self, Py_ssize_t move) noexcept nogil:
        """By a Cholesky factor L of what the model leaves of its columns. False if inexact."""
        cdef Py_ssize_t i, j, column, width = self.width(move)
        cdef double* L = &self.small[0, 0]
        cdef double* b = &self.small[2, 0]
        cdef double* row
        cdef const double* inner = &self.inner[self.corners[move]]
        cdef const double* peaks = &self.inner_peak[self.corners[move]]
        cdef double x = 0, peak = 0
        self.rank[move], self.share[move], self.volume[move] = self.size, self.u, 1
        for i in range(width):
            row, inner, column = L + i * width, inner + i, self.column(move, i)
            for j in range(i + 1):
                x = inner[j] - dot(row, L + j * width, j)
                row[j] = x * L[j * width + j] if j < i else 0  # the diagonal holds reciprocals
            peak = max(peak, peaks[i * (i + 3) // 2])
            if x * abs(x) > DELICATE * DELICATE * peak:
                row[i] = 1 / sqrt(x)
                self.rank[move] += 1
            elif not self.is_spanned(move, i):
                return False
            b[i] = (self.products[column] - dot(row, b, i)) * row[i]
            self.share[move] -= b[i] * b[i]
            self.volume[move] *= x if row[i] else 0
        return self.share[move] >= DELICATE * self.u

    cdef bint is_spanned(self, Py_ssize_t move, Py_ssize_t i) noexcept nogil:
        """Whether the model and a move's earlier columns are known to span its column i."""
        cdef Py_ssize_t k
        for k in range(i):
            self.tally(self.column(move, k), 1)
        cdef bint known = self.gram.is_spanned(self.chosen[self.column(move, i)], &self.present[0])
        for k in range(i):
            self.tally(self.column(move, k), -1)
        return known

    cdef void try_carefully(self, Py_ssize_t move) noexcept nogil:
        self.form_basis()
        cdef Py_ssize_t k, n = self.span.length
        cdef Span larger = self.span
        cdef double* left = &self.scratch[0]
        self.volume[move] = 1
        for k in range(self.width(move)):
            self.volume[move] *= self.push_column(&larger, self.column(move, k))
        memcpy(left, &self.residual[0], n * sizeof(double))
        for k in range(self.size, larger.rank):
            add_multiple(left, -dot(&self.Q[k, 0], left, n), &self.Q[k, 0], n)
        self.rank[move], self.share[move] = larger.rank, dot(left, left, n)
        if self.volume[move] > 0:
            self.make_exact(move)

    cdef void make_exact(self, Py_ssize_t move) noexcept nogil:
        """Take what the model leaves of a move's columns from the rows just added to R."""
        cdef Py_ssize_t i, j, k = self.size, width = self.width(move)
        cdef double* inner = &self.inner[self.corners[move]] if width > 1 else &self.left[move]
        cdef double* peak = &self.inner_peak[self.corners[move]] if width > 1 else &self.peak[move]
        for i in range(width):
            inner, peak = inner + i, peak + i
            for j in range(i + 1):
                inner[j] = dot(&self.R[k + i, k], &self.R[k + j, k], j + 1)
            peak[i] = max(DELICATE * DELICATE, inner[i])

    cdef void try_deaths(self, const Py_ssize_t* members, Py_ssize_t size) noexcept nogil:
        """The neighbour without each member. Row k of inv(R) is what only column k adds.

        The fixed columns come first in R, so the others need only the last block of its inverse.
        """
        cdef Py_ssize_t i, j, k, t, rank = self.size - self.fixed
        cdef Span block = Span(0, self.span.room, rank, 0, NULL, &self.R[self.fixed, self.fixed])
        cdef const double* column
        cdef double* squares = &self.squares[0]
        invert(&block, &self.inverse[0, 0], self.inverted)
        self.inverted = rank
        for j in range(rank):
            column, squares[j], self.slopes[j] = &self.inverse[j, 0], 0, 0
            add_multiple(&self.slopes[0], self.z[self.fixed + j], column, j + 1)
            for k in range(j + 1):
                squares[k] += column[k] * column[k]
            for k in range(self.dormant_count):
                self.redundant[k, j] = self.W[self.fixed + j, self.dormant[k]]
        for i in range(size):
            t = members[i]
            if self.dormant_count or self.width(t) > 1:
                self.try_general_death(t)
            else:
                k = self.place[t] - self.fixed
                self.rank[t], self.volume[t] = self.size - 1, 1 / squares[k]
                self.share[t] = self.u + self.slopes[k] * self.slopes[k] * self.volume[t]

    cdef void try_general_death(self, Py_ssize_t term) noexcept nogil:
        """The directions that only this term adds, less those that dormant columns take over."""
        cdef Py_ssize_t i, j, k, rank = self.size - self.fixed, room = self.width(term) + 1
        cdef Span lost = Span(rank, room, 0, 0, &self.small[0, 0], &self.small[1, 0])
        cdef double* x = &self.small[2, 0]
        cdef double* y = &self.small[3, 0]
        cdef double scale
        self.volume[term] = 1
        for i in range(room - 1):
            k = self.place[self.column(term, i)] - self.fixed
            if k >= 0:
                scale = 1 / sqrt(self.squares[k])
                for j in range(rank):
                    x[j] = self.inverse[j, k] * scale if j >= k else 0
                self.volume[term] /= push(&lost, x) * self.squares[k]
        cdef Span regained = Span(lost.rank, room, 0, TOLERANCE, &self.small[4, 0], lost.R)
        for i in range(self.dormant_count):
            if self.owner(self.dormant[i]) != self.owner(term):
                for j in range(lost.rank):
                    y[j] = dot(lost.Q + j * rank, &self.redundant[i, 0], rank)
                push(&regained, y)
        for j in range(lost.rank):
            y[j] = dot(lost.Q + j * rank, &self.z[self.fixed], rank)
        self.rank[term] = self.size - lost.rank + regained.rank
        self.share[term] = self.u + remove_span(&regained, y, x)
