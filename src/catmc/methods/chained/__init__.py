"""Draws for multiple imputation, by chained equations with a Bayesian bootstrap.

The model that predicts best shrinks associations, and draws from it would bias a later analysis
towards zero. So draws come from barely shrunk regressions of each column on the others, which at
their maximum reproduce the observed shares and cross-products. A pilot chain adds to each the
products, curves and unordered effects that score tests support. Each sweep weights the rows
afresh, which carries the uncertainty of every parameter.
"""
