"""How far to believe what a blend says of columns that were never observed together.

No held-out cell can test it. If it is wrong, believing a share t of it costs about t^2 D, where D
is the divergence that it makes. So t is the largest share whose cost would leave half of what the
row's other cells gain over column frequencies. With no such cells, t is 0.
"""

from dataclasses import replace

import numpy as np

from catmc.data.gaps import Forms
from catmc.methods.blend.model import Blend, lift
from catmc.runtime.jit import Array
from catmc.runtime.pool import Pool

_STAKE = 0.5  # of the gain
_MOST_TRUST = 0.9
_MOST_CELLS, _MOST_PROBABILITIES = 2000, 1 << 20  # that are sampled


def with_forms(blend: Blend, forms: Forms | None, holes: Array | None, pool: Pool) -> Blend:
    """Return the blend with these forms, each trusted as far as a sample of its holes allows."""
    if forms is None:
        return blend
    codes, count = blend.table.codes, len(forms.apart)
    places = np.flatnonzero((codes < 0 if holes is None else holes) & (forms.of_column >= 0))
    size = min(len(places), _MOST_CELLS, _MOST_PROBABILITIES // blend.layout.width)
    places = np.random.default_rng(0).choice(places, size, replace=False)
    rows, columns = (part.astype(np.int32) for part in np.divmod(places, codes.shape[1]))
    own = forms.of_cells(codes, rows, columns)
    rows, columns, own = rows[own >= 0], columns[own >= 0], own[own >= 0]
    wary = replace(blend, forms=forms, trust=np.zeros(count))
    tested = wary.probabilities(rows, columns, pool)
    gain, divergence = (
        np.bincount(own, (tested * lift(tested, other)).sum(axis=1), count).clip(0)
        for other in (blend.frequencies.shares[columns], blend.probabilities(rows, columns, pool))
    )
    trust = np.sqrt(_STAKE * gain / (divergence + 1e-9))
    return replace(wary, trust=np.where(trust < 0.02, 0, np.minimum(trust, _MOST_TRUST)))
