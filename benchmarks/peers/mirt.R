# mirt's graded model (the two-parameter model for binary items), and each row's expected score.
# table: a CSV file of codes. factors: how many. out: the start of the names of the results.
source("benchmarks/adapter.R")
need("mirt")
need("GPArotation")
given <- arguments()
table <- read.csv(given$table)
factors <- as.integer(given$factors)
several <- factors > 3 # where mirt advises against its default grid
set.seed(0)

timed({
  method <- if (several) "MHRM" else "EM"
  fit <- mirt(table, factors, itemtype = "graded", method = method, verbose = FALSE)
  fitted <- proc.time()[["user.self"]]
  scores <- fscores(fit, rotate = "oblimin", QMC = several)
})
report(scoring_seconds = proc.time()[["user.self"]] - fitted)

save <- function(values, name) write.csv(values, paste0(given$out, name, ".csv"), row.names = FALSE)
save(summary(fit, rotate = "oblimin", verbose = FALSE)$rotF, "loadings")
save(scores, "scores")
save(coef(fit, simplify = TRUE)$items, "items")
