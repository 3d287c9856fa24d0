# Time the probit fit of rms::orm.fit with a shared baseline, and with one baseline per class.
# Usage: Rscript time_orm.R FILE N_ROWS
# FILE contains doubles in column-major order: the marker, the status and the covariates.
# Prints one line per baseline: its name, the minimum seconds of two runs, and the log-likelihood.
suppressMessages(library(rms))
args <- commandArgs(trailingOnly = TRUE)
data <- matrix(readBin(args[1], "double", file.size(args[1]) / 8), nrow = as.integer(args[2]))
marker <- data[, 1]
status <- data[, 2]
covariates <- data[, -(1:2), drop = FALSE]

compute_log_likelihood <- function(design, response) {
  -tail(orm.fit(design, response, family = "probit", y.precision = 14)$deviance, 1) / 2
}
fit_functions <- list(
  shared = function() compute_log_likelihood(cbind(covariates, status, covariates * status), marker),
  separate = function() {
    sum(sapply(0:1, function(class_code) {
      in_class <- status == class_code
      compute_log_likelihood(covariates[in_class, , drop = FALSE], marker[in_class])
    }))
  }
)
for (baseline in names(fit_functions)) {
  durations <- replicate(2, system.time(log_likelihood <<- fit_functions[[baseline]]())[["elapsed"]])
  cat(baseline, min(durations), format(log_likelihood, digits = 15), "\n")
}
