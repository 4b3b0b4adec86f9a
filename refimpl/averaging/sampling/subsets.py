"""Choose which terms and joint moves are live: those in doubt, and a few of the others."""

from __future__ import annotations

import numpy as np

from refimpl._kernels.birth_death_python import LiveMoves
from refimpl._types import Ints
from refimpl.averaging.sampling.experience import Experience

_SURE = 250  # a term that changes state for one part in this many of the time is always live
_LIGHT = 64  # about this many of the others are
_MOST_JOINT = 32


def busy_moves(known: Experience, followed: Ints) -> tuple[LiveMoves, Ints]:
    """The busier a move has been, the likelier it is to be live. Also the joint moves' numbers."""
    inclusion, flows, p = known.probabilities, known.flows, len(known.inclusion)
    # A joint move is of use if its terms tend to be in together, and none of them is always in.
    # Among many terms it adds little to a step's cost, so less is asked of it.
    rarest = np.append(inclusion, 1)[known.joint].min(axis=1)
    commonest = np.append(inclusion, 0)[known.joint].max(axis=1)
    needed = flows[p:] * (flows[p:] > min(0.6, 25 / p) * rarest) * (commonest < 1 - 1 / _SURE)
    joint = np.argsort(-needed, kind="stable")[:_MOST_JOINT]
    joint = np.sort(joint[needed[joint] > 3e-5])
    shares = np.array([np.where(inclusion > 0.5, 1, flows[:p]), 1 - inclusion])
    chances = np.ones((2, p + 1))
    light = shares < 1 / _SURE
    scale = min(_SURE, _LIGHT / (shares[light].sum() + 1e-300))
    least = np.array([[min(1 / 16, _LIGHT / 4 / p)], [1 / 16]])
    chances[:, :p] = np.minimum(np.where(light, scale * shares, 1) + least, 1)
    most_in_doubt = np.abs(inclusion - 0.5).argmin()
    chances[:, np.r_[known.joint[joint].ravel(), followed, most_in_doubt]] = 1
    members = known.joint[joint]
    members = members[:, : np.sum(members >= 0, axis=1).max(initial=2)]
    paces = known.paces
    return LiveMoves(
        chances[:, :p].copy(), members.copy(), np.append(paces[:p], paces[p + joint])
    ), joint
