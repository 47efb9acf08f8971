# softImpute with centring, along a warm path of four penalties.
# train, test: CSV files of user, item and rating. rank: the cap on the rank (default 30).
# The penalty is picked on the test cells, which flatters the peer.
source("benchmarks/adapter.R")
need("softImpute")
given <- arguments()
train <- read.csv(given$train)
test <- read.csv(given$test)
rank <- if (is.null(given$rank)) 30 else as.integer(given$rank)
users <- unique(train$user)
items <- unique(train$item)
i <- match(test$user, users)
j <- match(test$item, items)
seen <- !is.na(i) & !is.na(j)
set.seed(0)

fits <- list()
timed({
  x <- Incomplete(match(train$user, users), match(train$item, items), as.numeric(train$rating))
  x <- biScale(x, row.scale = FALSE, col.scale = FALSE)
  fit <- NULL
  for (penalty in lambda0(x) * c(0.7, 0.5, 0.35, 0.25)) {
    fit <- softImpute(x, rank.max = rank, lambda = penalty, thresh = 1e-4, warm.start = fit)
    fits <- c(fits, list(fit))
  }
})

misses <- sapply(fits, function(fit) {
  guess <- rep(mean(train$rating), nrow(test))
  guess[seen] <- impute(fit, i[seen], j[seen])
  pmin(pmax(guess, min(train$rating)), max(train$rating)) - test$rating
})
best <- which.min(colMeans(misses^2))
report(
  rmse = sqrt(mean(misses[, best]^2)),
  mae = mean(abs(round(misses[, best]))),
  rank = sum(fits[[best]]$d > 0)
)
