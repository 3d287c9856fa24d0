# Time quantreg on the prebuilt stacked design matrix of a composite quantile regression.
# Usage: Rscript time_quantreg.R FILE N_ROWS N_SOLVES METHOD...
# FILE contains doubles in column-major order: the marker, the status and the design matrix.
# Prints one line per method: its name, the minimum seconds for N_SOLVES solves, and the objective.
suppressMessages(library(quantreg))
args <- commandArgs(trailingOnly = TRUE)
n_rows <- as.integer(args[2])
n_solves <- as.integer(args[3])
methods <- args[-(1:3)]
data <- matrix(readBin(args[1], "double", file.size(args[1]) / 8), nrow = n_rows)

n_quantiles <- 9
row_indices <- rep(seq_len(n_rows), n_quantiles)
quantile_indices <- rep(seq_len(n_quantiles), each = n_rows)
intercept_indices <- quantile_indices + n_quantiles * data[row_indices, 2]
intercepts <- matrix(0, length(row_indices), 2 * n_quantiles)
intercepts[cbind(seq_along(row_indices), intercept_indices)] <- 1
design <- cbind(data[row_indices, -(1:2)], intercepts)
marker <- data[row_indices, 1]
tau <- quantile_indices / (n_quantiles + 1)
rhs <- drop(crossprod(design, 1 - tau))
if ("sfn" %in% methods) sparse_design <- as.matrix.csr(design)

fit_functions <- list(
  fnb = function() rq.fit.fnb(design, marker, rhs = rhs),
  sfn = function() rq.fit.sfn(sparse_design, marker, rhs = rhs)
)
for (method in methods) {
  durations <- c()
  while (length(durations) < 5 && sum(durations) < 3) {
    timing <- system.time(for (i in seq_len(n_solves)) fit <- fit_functions[[method]]())
    # The minimum of wall and CPU time is inflated by neither other processes nor BLAS threads.
    cpu_seconds <- timing[["user.self"]] + timing[["sys.self"]]
    durations <- c(durations, min(timing[["elapsed"]], cpu_seconds))
  }
  resid <- marker - design %*% fit$coefficients
  cat(method, min(durations), format(sum(resid * (tau - (resid < 0))), digits = 15), "\n")
}
