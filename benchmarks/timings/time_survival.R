# Time riskRegression::Score and survival::concordance, each with its standard error.
# Usage: Rscript time_survival.R FILE N_ROWS HORIZON
# FILE contains doubles in column-major order: the time, the event and the marker.
# Prints one line per task: its name, the minimum CPU seconds and the estimate.
suppressMessages({library(riskRegression); library(survival); library(prodlim)})
data.table::setDTthreads(1)
args <- commandArgs(trailingOnly = TRUE)
n_rows <- as.integer(args[2])
horizon <- as.numeric(args[3])
data <- as.data.frame(matrix(readBin(args[1], "double", 3 * n_rows), nrow = n_rows))
names(data) <- c("time", "event", "marker")

tasks <- list(
  auc = function() {
    fit <- Score(list(data$marker), Hist(time, event) ~ 1, data = data, times = horizon,
                 metrics = "auc", null.model = FALSE)
    fit$AUC$score$AUC
  },
  harrell = function() coef(concordance(Surv(time, event) ~ marker, data, reverse = TRUE)),
  uno = function() {
    coef(concordance(Surv(time, event) ~ marker, data, reverse = TRUE, timewt = "n/G2",
                     ymax = horizon))
  }
)
for (name in names(tasks)) {
  durations <- replicate(3, sum(system.time(values <<- tasks[[name]]())[1:2]))
  cat(name, min(durations), format(values, digits = 12), "\n")
}
