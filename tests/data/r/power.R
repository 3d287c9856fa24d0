# Write power.csv: pROC's sample sizes for testing one AUC against 0.5.
source("tests/data/r/common.R")
suppressPackageStartupMessages(library(pROC))

compute_case_count <- function(auc, ratio, power, alpha, alternative) {
  power.roc.test(
    auc = auc, kappa = ratio, power = power, sig.level = alpha, alternative = alternative
  )$ncases
}

grid <- expand.grid(
  auc = c(0.6, 0.73, 0.8), ratio = c(1, 1.7, 4), power = c(0.8, 0.95), alpha = c(0.05, 0.01),
  alternative = c("two.sided", "one.sided"), stringsAsFactors = FALSE
)
grid$n_cases <- with(grid, mapply(compute_case_count, auc, ratio, power, alpha, alternative))
write_results(list(grid), "power.csv", "pROC")
