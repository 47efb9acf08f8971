# mice on each sample in a CSV, whose first column numbers the samples.
# method: default, cart or 2l.pmm. nominal: names, comma-separated. group: a name, or empty.
# Writes the completed tables to out, stacked, if that is given.
source("benchmarks/adapter.R")
need("mice")
given <- arguments()
if (given$method == "2l.pmm") need("miceadds")
samples <- read.csv(given$samples, na.strings = "", stringsAsFactors = TRUE)
nominal <- strsplit(given$nominal, ",")[[1]]
samples[nominal] <- lapply(samples[nominal], factor)
two_level <- given$method == "2l.pmm"
factors <- if (two_level) Filter(is.factor, samples) else list()
samples[names(factors)] <- lapply(factors, as.integer)

draw <- function(table) {
  predictors <- make.predictorMatrix(table)
  if (nzchar(given$group)) {
    if (two_level) predictors <- 3 * predictors # with the groups' means
    predictors[, given$group] <- if (two_level) -2 else 0
    diag(predictors) <- 0
  }
  method <- if (given$method != "default") given$method
  suppressMessages(suppressWarnings(mice(
    table, m = as.integer(given$draws), method = method, predictorMatrix = predictors,
    printFlag = FALSE, nnet.MaxNWts = 10000
  )))
}

set.seed(0)
timed(fits <- lapply(split(samples[-1], samples[[1]]), draw))
if (!is.null(given$out)) {
  stacked <- do.call(rbind, lapply(fits, function(fit) do.call(rbind, complete(fit, "all"))))
  for (name in names(factors)) stacked[[name]] <- levels(factors[[name]])[stacked[[name]]]
  write.csv(stacked, given$out, row.names = FALSE)
}
