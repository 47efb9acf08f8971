# mice with its defaults: pmm for ordered columns, and polyreg for unordered ones.
# samples: a CSV of codes whose first column is the repeat. nominal: column numbers, comma-separated.
# Writes (repeats, draws, columns, rows) bytes to out.
source("benchmarks/adapter.R")
need("mice")
given <- arguments()
samples <- read.csv(given$samples)
nominal <- as.integer(strsplit(given$nominal, ",")[[1]])
set.seed(0)
timed(fits <- lapply(split(samples[-1], samples[[1]]), function(table) {
  table[nominal] <- lapply(table[nominal], factor)
  suppressWarnings(mice(table, m = as.integer(given$draws), printFlag = FALSE))
}))
codes <- function(table) lapply(table, function(column) as.integer(as.character(column)))
completed <- lapply(fits, function(fit) lapply(complete(fit, "all"), codes))
writeBin(unlist(completed, use.names = FALSE), given$out, size = 1)
