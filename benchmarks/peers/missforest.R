# missForest with its defaults. train: a CSV of category codes. test: row, column (both from 0), code.
# numeric=1 treats the codes as numbers and rounds, which is far faster on long ordered scales.
source("benchmarks/adapter.R")
need("missForest")
given <- arguments()
train <- read.csv(given$train)
test <- read.csv(given$test)
if (is.null(given$numeric)) train[] <- lapply(train, factor)
set.seed(0)
timed(filled <- missForest(train, num.threads = as.integer(given$threads))$ximp)
codes <- sapply(filled, function(column) round(as.numeric(as.character(column))))
report(accuracy = mean(codes[cbind(test$row + 1, test$column + 1)] == test$code))
