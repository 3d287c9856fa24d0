# Time rms::val.prob.
# Usage: Rscript time_val_prob.R FILE N_ROWS
# FILE contains doubles in column-major order: the risk and the outcome.
# Prints the minimum CPU seconds of three runs, the calibration slope and the ICI.
suppressMessages(library(rms))
args <- commandArgs(trailingOnly = TRUE)
data <- matrix(readBin(args[1], "double", file.size(args[1]) / 8), nrow = as.integer(args[2]))
durations <- replicate(3, system.time(stats <<- val.prob(data[, 1], data[, 2], pl = FALSE))[["user.self"]])
cat("val.prob", min(durations), format(stats[c("Slope", "Eavg")], digits = 15), "\n")
