"""The layer's equations, row by row in float64: the reference for every kernel."""

import numpy as np


def attend(ppr, source, target, att, ppr_weight, beta, edge_terms=None, negative_slope=0.2, factors=None):
    """The output and the attention, for arguments shaped as in pprcore.kernels.fused."""
    out = np.zeros((ppr.shape[0], *source.shape[1:]))
    attention = np.zeros((ppr.nnz, source.shape[1]))

    def leaky(z):
        return np.where(z > 0, z, negative_slope * z)

    for i in np.flatnonzero(np.diff(ppr.indptr)):
        row = slice(ppr.indptr[i], ppr.indptr[i + 1])
        messages, pi = source[ppr.indices[row]].astype(float), ppr.data[row, None].astype(float)
        edge = 0 if edge_terms is None else edge_terms[row]
        if target is None:
            score = leaky((att[0] * source[i]).sum(-1) + (att[1] * messages).sum(-1) + ppr_weight * pi + edge)
        else:
            score = (att[0] * leaky(target[i] + messages + ppr_weight * pi[..., None] + edge)).sum(-1)
        score += beta * np.log(np.maximum(pi, 1e-4))
        weights = np.exp(score - score.max(axis=0))
        attention[row] = weights / weights.sum(axis=0)
        out[i] = np.einsum("eh,ehc->hc", attention[row] * (1 if factors is None else factors[row]), messages)
    return out, attention
