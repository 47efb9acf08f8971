"""The factor model: a Gaussian posterior for each row and column, and a link with styles.

    ordered column:    logit_ijk = a_jk + s_ik + beta_jk * (u_i . v_j)
    unordered column:  logit_ijk = a_jk + u_i . v_jk

Offsets need no terms of their own: one coordinate of every u_i, and another of every v_j, has a
prior held close to 1. Each v is a *slot*: an ordered column has one, an unordered column has K.
"""
