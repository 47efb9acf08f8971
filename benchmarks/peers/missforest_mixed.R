# missForest with its defaults. train: a CSV of numbers and category codes. Writes it filled to out.
# factors: the positions, from 1, of the columns of categories, joined by commas.
source("benchmarks/adapter.R")
need("missForest")
given <- arguments()
train <- read.csv(given$train)
factors <- as.integer(strsplit(given$factors, ",")[[1]])
train[factors] <- lapply(train[factors], factor)
set.seed(0)
timed(filled <- missForest(train, num.threads = as.integer(given$threads))$ximp)
write.csv(filled, given$out, row.names = FALSE)
