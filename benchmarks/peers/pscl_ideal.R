# pscl's Bayesian ideal points in one dimension, with its default 10,000 iterations.
# table: a CSV file of 0 and 1. out: the start of the names of the results.
source("benchmarks/adapter.R")
need("pscl")
given <- arguments()
votes <- rollcall(as.matrix(read.csv(given$table)))
set.seed(0)
timed(invisible(capture.output(fit <- ideal(votes, d = 1, normalize = TRUE))))
write.csv(fit$xbar, paste0(given$out, "scores.csv"), row.names = FALSE)
