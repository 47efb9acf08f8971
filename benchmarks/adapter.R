# The R side of adapter.py.

arguments <- function() {
  given <- commandArgs(trailingOnly = TRUE)
  as.list(setNames(sub("^[^=]*=", "", given), sub("=.*", "", given)))
}

need <- function(package) {
  if (!suppressMessages(require(package, character.only = TRUE, quietly = TRUE))) {
    message("no R package ", package)
    quit(status = 77)
  }
}

report <- function(...) {
  figures <- list(...)
  for (name in names(figures)) cat("figure", name, format(figures[[name]], digits = 10), "\n")
}

timed <- function(block) {
  took <- system.time(block)
  report(seconds = took[["elapsed"]], cpu_seconds = took[["user.self"]] + took[["sys.self"]])
}
