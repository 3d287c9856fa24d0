# Time quantreg's sparse solver on the prebuilt stacked design of a regression with a wide factor.
# Usage: Rscript time_quantreg_sparse.R FILE N_ROWS
# FILE contains doubles in column-major order: the marker, the status, the level counted from 0, and
# the other covariates. Prints "sfn", the minimum seconds of a solve, and the objective.
suppressMessages(library(quantreg))
args <- commandArgs(trailingOnly = TRUE)
n_rows <- as.integer(args[2])
data <- matrix(readBin(args[1], "double", file.size(args[1]) / 8), nrow = n_rows)

n_quantiles <- 9
stacked <- data[rep(seq_len(n_rows), n_quantiles), ]
quantile_indices <- rep(seq_len(n_quantiles), each = n_rows)
pairs <- seq_len(nrow(stacked))
levels <- stacked[, 3]
covariates <- stacked[, -(1:3), drop = FALSE]
first_intercept <- max(levels) + ncol(covariates)
design <- as.matrix.csr(new(
  "matrix.coo",
  ra = c(rep(1, sum(levels > 0)), covariates, rep(1, length(pairs))),
  ia = as.integer(c(pairs[levels > 0], row(covariates), pairs)),
  ja = as.integer(c(
    levels[levels > 0],
    max(levels) + col(covariates),
    first_intercept + quantile_indices + n_quantiles * stacked[, 2]
  )),
  dimension = as.integer(c(length(pairs), first_intercept + 2 * n_quantiles))
))
marker <- stacked[, 1]
tau <- quantile_indices / (n_quantiles + 1)
rhs <- c(t(design) %*% (1 - tau))

durations <- c()
while (length(durations) < 5 && sum(durations) < 3) {
  timing <- system.time(fit <- rq.fit.sfn(design, marker, rhs = rhs))
  cpu_seconds <- timing[["user.self"]] + timing[["sys.self"]]
  durations <- c(durations, min(timing[["elapsed"]], cpu_seconds))
}
resid <- marker - c(design %*% fit$coefficients)
cat("sfn", min(durations), format(sum(resid * (tau - (resid < 0))), digits = 15), "\n")
