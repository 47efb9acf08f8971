"""Draws for multiple imputation, by chained equations with a Bayesian bootstrap.

The model that predicts best shrinks associations, and draws from it would bias a later analysis
towards zero. So draws come from barely shrunk regressions of each column on the others, with the
link of equation 2. At their maximum these reproduce the observed shares and cross-products. Each
draw weights the rows afresh, which carries the uncertainty of every parameter.
"""
