# Time pROC from the raw vectors to each result.
# Usage: Rscript time_proc.R FILE N_ROWS
# FILE contains doubles in column-major order: the status and two markers.
# Prints one line per task: its name and the minimum seconds per call.
suppressMessages(library(pROC))
args <- commandArgs(trailingOnly = TRUE)
n_rows <- as.integer(args[2])
data <- matrix(readBin(args[1], "double", 3 * n_rows), nrow = n_rows)
fit_roc <- function(column = 2) roc(data[, 1], data[, column], levels = c(0, 1), direction = "<")

tasks <- list(
  auc = function() ci.auc(fit_roc()),
  partial = function() auc(fit_roc(), partial.auc = c(1, 0.8)),
  youden = function() coords(fit_roc(), "best"),
  compare = function() roc.test(fit_roc(), fit_roc(column = 3))
)
bootstrap_tasks <- list(
  roc = function() ci.se(fit_roc(), specificities = 0:100 / 100),
  partial_ci = function() ci.auc(tasks$partial()),
  youden_ci = function() ci.coords(fit_roc(), "best", ret = "threshold", best.policy = "random")
)
if (n_rows <= 1000) tasks <- c(tasks, bootstrap_tasks)
for (name in names(tasks)) {
  n_calls <- if (name %in% names(bootstrap_tasks)) 1 else max(1, 20000 %/% n_rows)
  durations <- replicate(3, system.time(for (i in seq_len(n_calls)) tasks[[name]]())[["elapsed"]])
  cat(name, min(durations) / n_calls, "\n")
}
