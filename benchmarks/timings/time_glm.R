# Time the probit glm of ROC-GLM, on rows that are already expanded.
# Usage: Rscript time_glm.R FILE N_ROWS
# FILE contains doubles in column-major order: the response, then the regressors.
# Prints the minimum CPU seconds of two runs, and the coefficients.
args <- commandArgs(trailingOnly = TRUE)
data <- matrix(readBin(args[1], "double", file.size(args[1]) / 8), nrow = as.integer(args[2]))
frame <- data.frame(response = data[, 1], data[, -1])
durations <- replicate(2, system.time(fit <<- glm(response ~ ., binomial("probit"), frame))[["user.self"]])
cat("glm", min(durations), format(coef(fit), digits = 15), "\n")
