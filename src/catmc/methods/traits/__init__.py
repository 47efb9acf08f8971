"""The graded response model, which reads the hidden matrix as a few traits.

    P(row i answers above level k in column j) = logistic(slopes_j . traits_i - cuts_jk)
    traits_i ~ N(0, I)

The columns' parameters maximise the marginal likelihood. Each row's posterior is the Gaussian of
expectation propagation, whose mean and variance are close to exact even with few cells.
"""
