"""Lay a Gaussian problem out as a tree for the enumeration kernel."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from refimpl._backend import twin
from refimpl._kernels.enumeration_python import LANE_TERMS, Bound, Node, Tree
from refimpl._kernels.least_squares_python import fit_subsets
from refimpl._kernels.table_python import look_up
from refimpl._types import Array, Bools, Floats, Ints
from refimpl.averaging.geometry import Reduced
from refimpl.averaging.scoring.gaussian import GaussianScorer
from refimpl.averaging.scoring.tabulate import tabulate
from refimpl.averaging.space import Space, unpack
from refimpl.core.modes import forward_selection
from refimpl.reference.minors import factor

MAX_TERMS = 64
MAX_COLUMNS = 256


def fits_in_a_tree(space: Space) -> bool:
    """Whether the kernel has room for the terms and their columns."""
    return space.terms <= MAX_TERMS and len(space.owners) <= MAX_COLUMNS


def forward_order(reduced: Reduced, space: Space, least_gain: float) -> Ints:
    """The terms as forward selection meets them while they gain enough, then the rest by name."""
    by_name = np.argsort(np.argsort(space.geometry.names, kind="stable"))[space.owners]
    chosen, _ = forward_selection(
        reduced.columns, reduced.response, MAX_COLUMNS, least_gain, ranks=by_name
    )
    terms = space.owners[np.r_[chosen, np.argsort(by_name, kind="stable")]]
    return terms[np.sort(np.unique(terms, return_index=True)[1])]


def variance_inflation(reduced: Reduced, space: Space, strongest: Ints) -> Floats:
    """The largest in each term, among columns that stronger ones do not determine."""
    columns = np.argsort(np.argsort(strongest)[space.owners], kind="stable")
    fits = twin(fit_subsets, space.backend)(reduced.columns, reduced.response, columns[None])
    inflation = np.ones(space.terms)
    np.maximum.at(inflation, space.owners[columns], np.sum(fits.root[0] ** 2, axis=1))
    return inflation


def tree_order(space: Space, strongest: Ints, doubtful: Ints, inflation: Floats) -> Ints:
    """The order in which to decide terms.

    Lanes are never skipped apart, so they take the terms that are most in doubt. Parents go
    next, to rule out their children early. Then come the terms that are nearly dependent, wide or
    children, where the walk is most careful and least often. Strong ones follow, so that the
    branches without them are skipped early.
    """
    bound = np.isin(np.arange(space.terms), space.edges) | space.required
    parent = np.isin(np.arange(space.terms), space.edges[:, 1])
    awkward = bound * 1 + parent + space.required
    lanes = doubtful[np.argsort(awkward[doubtful], kind="stable")][:LANE_TERMS]
    rest = strongest[~np.isin(strongest, lanes)]
    early = bound | (inflation > 1e6) | (np.diff(space.geometry.starts) > 1)
    return np.r_[lanes[::-1], rest[np.lexsort((~early[rest], ~parent[rest]))]]


def grow(space: Space, scorer: GaussianScorer, groups: list[list[int]]) -> Tree:
    order, reduced, factored = scorer.order, scorer.reduced, twin(factor, space.backend)
    place = np.argsort(order)

    def mask(terms: Iterable[int]) -> int:
        return sum(1 << int(place[j]) for j in terms)

    in_group = np.zeros(space.terms, dtype=np.uint64)
    for group in groups:
        for j in group:
            in_group[place[j]] = mask(k for k in group if place[k] < place[j])
    columns, widths = scorer.layout, np.diff(space.geometry.starts)
    rows, lift = reduced.lift(columns)
    functionals = np.zeros((len(reduced.base), len(columns) + 1))
    functionals[rows, :-1], functionals[:, -1] = lift, scorer.forced_parts[1]
    # Group terms change the columns that are fitted, but not those that the model prior sees.
    apart = bool(space.volume) and space.geometry is not reduced.geometry
    features = None if space.features is None else space.features[order].T
    features = space.geometry.basis[:, columns] if apart else features
    if features is not None:
        features = factored(np.column_stack([features, np.zeros(len(features))]))
    max_rank = min(scorer.max_rank, space.max_columns)
    return Tree(
        factor=factored(np.column_stack([reduced.columns[columns].T, reduced.response])),
        starts=np.r_[0, np.cumsum(widths[order])].astype(np.intp),
        table=tabulate(scorer.prior, scorer.setting, max_rank, backend=space.backend),
        log_size=space.log_size,
        weight_in=np.exp(space.log_in[order]),
        volume=space.volume and space.volume._replace(weights=space.volume.weights[order]),
        features=features,
        parents=np.array([mask(space.parents[j]) for j in order], dtype=np.uint64),
        required=mask(np.flatnonzero(space.required)),
        in_group=in_group,
        functionals=functionals,
        apart=apart,
    )


def first_nodes(space: Space) -> list[Node]:
    """Branches that hold every model once, each with masks to fill the kernel's lanes.

    Usually one does: the subsets of the first terms. But a size limit would soon empty the lanes
    of the larger subsets, so then a branch starts wherever enough masks of one size have gathered.
    """
    width = 2**LANE_TERMS
    if 2 * space.max_size >= space.terms or space.count_bound < 2**17:
        depth = min(space.terms, LANE_TERMS)
        return [Node(depth, np.arange(2**depth, dtype=np.uint64))]
    nodes, waiting = [], [[0]] + [[] for _ in range(space.max_size)]
    for j in range(space.terms):
        for size in range(space.max_size, 0, -1):
            masks = waiting[size] + [mask | 1 << j for mask in waiting[size - 1]]
            if len(masks) >= width:
                nodes.append(Node(j + 1, np.array(masks[-width:], dtype=np.uint64)))
                masks = masks[:-width]
            waiting[size] = masks
    return nodes + [Node(space.terms, np.array(m, dtype=np.uint64)) for m in waiting if m]


def forward_path(space: Space, strongest: Ints) -> Bools:
    """The nested models of forward selection, with what the prior requires added."""
    models = np.tri(space.terms + 1, space.terms, -1, dtype=bool)[:, np.argsort(strongest)]
    return space.with_parents(models & (space.log_in > -np.inf))


def best_of(models: Bools, tree: Tree, space: Space, scorer: GaussianScorer) -> tuple[int, float]:
    """The best model's mask in the tree, and its log weight."""
    fits, max_rank = scorer.fit(models, solve=False)[1], len(tree.table.coefficients) - 1
    logs = look_up(tree.table, fits.rank.clip(0, max_rank), fits.residual, 1)[:, 0]
    logs = np.where(fits.rank <= max_rank, logs + space.log_prior(models), -np.inf)
    mask = sum(1 << j for j in np.flatnonzero(models[logs.argmax(), scorer.order]).tolist())
    return mask, float(logs.max())


def bound_branches(tree: Tree, shift: float) -> Bound:
    """For any residual, the most that a model can weigh, and sums of that over subsets."""
    table, p = tree.table, len(tree.parents)
    least = table.pole + table.floor
    scale = table.freedom / (8 * least)  # so that the first cells are well under a nat wide
    octaves = max(1, int(np.log2(1 + scale * (1 - least)) + 1.001))
    bits = int(np.clip(min(p / 3, 10) - np.log2(octaves), 0, 6))  # a larger tree repays more cells
    edges = np.outer(2.0 ** np.arange(octaves), 1 + np.arange(2**bits) / 2**bits).ravel()
    u = np.minimum(np.r_[least + (edges - 1) / scale, 1], 1)
    ranks = np.arange(len(table.coefficients))
    most = np.full((max(p, len(ranks)) + 1, len(u)), -np.inf)
    most[ranks] = look_up(table, ranks[:, None], u, 1)[..., 0] + 1e-6
    most = np.maximum.accumulate(np.maximum.accumulate(most[::-1, ::-1], 0), 1)[::-1, :0:-1]
    redundant = 0 if tree.volume else np.count_nonzero(tree.factor.diagonal()[:-1] == 0)
    logs = most[np.maximum(np.arange(p + 1) - redundant, 0)] + tree.log_size[:, None] - shift
    shares, weights = np.outer([1, 0], np.ones(p + 1)), np.tile(tree.weight_in, (2, 1))
    if tree.volume:
        shares, weights[0] = np.exp(tree.volume.log_shares), weights[0] * tree.volume.weights
    values = np.zeros((p + 1, p + 2, len(edges), 2))
    values[0, : p + 1] = np.exp(np.minimum(logs, 640))[..., None] * shares.T[:, None]
    for left in range(1, p + 1):
        some = values[left - 1] * (left > 1)
        values[left, :-1] = some[:-1] + weights[:, -left] * (some[1:] + values[0, 1:])
    return Bound(values, bits, least, scale)


def packed_models(masks: Array, order: Ints) -> Array:
    """Bit masks in the tree's order, as packed models in the candidates' order."""
    moved = np.zeros(len(masks), dtype="<u8")
    for start in range(0, len(order), 8):
        places = order[start : start + 8].astype(np.uint64)
        byte = unpack(np.arange(256, dtype=np.uint8)[:, None], len(places))
        moved |= (byte @ (np.uint64(1) << places))[masks >> np.uint64(start) & np.uint64(255)]
    return moved.view(np.uint8).reshape(len(masks), 8)[:, : (len(order) + 7) // 8]
