# softImpute on a table of three-level codes, along a warm path of penalties.
# train: a CSV of codes. test: row, column (both from 0), code. Its scores become probabilities by an
# ordered logit, which each half of the test cells fits for the other.
source("benchmarks/adapter.R")
need("softImpute")
need("MASS")
given <- arguments()
train <- as.matrix(read.csv(given$train))
test <- read.csv(given$test)
set.seed(0)
timed({
  x <- biScale(as(train, "Incomplete"), row.scale = FALSE, col.scale = FALSE)
  fit <- NULL
  for (penalty in lambda0(x) * c(0.04, 0.01, 0.0025)) {
    fit <- softImpute(x, rank.max = 250, lambda = penalty, thresh = 1e-4, warm.start = fit)
  }
  score <- impute(fit, test$row + 1, test$column + 1)
})
cells <- data.frame(code = factor(test$code), score = score)
first <- runif(nrow(cells)) < 0.5
chances <- matrix(0, nrow(cells), 3)
for (half in list(first, !first)) {
  link <- polr(code ~ score, cells[!half, ], start = c(10, 5, 15))
  chances[half, ] <- predict(link, cells[half, ], type = "probs")
}
report(
  log_loss = -mean(log(pmax(chances[cbind(seq_len(nrow(cells)), test$code + 1)], 1e-12))),
  accuracy = mean(max.col(chances) == test$code + 1)
)
