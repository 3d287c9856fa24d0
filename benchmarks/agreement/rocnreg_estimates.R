# ROCnReg's AUC and ROC(0.1), by its three methods, in the layout of rocnreg_estimates.csv.
#
#   python -m benchmarks.simulations.roc_default_curves samples > samples.csv
#   Rscript benchmarks/agreement/rocnreg_estimates.R samples.csv > estimates.csv

library(ROCnReg)

samples <- read.csv(commandArgs(trailingOnly = TRUE)[1])
ages <- data.frame(X = c(26, 38, 50, 62, 74))
rates <- seq(0, 1, by = 0.01)
spline_formula <- T ~ f(X, K = 0)

fit_methods <- function(data) {
  shared <- list(group = "D", tag.h = 0, data = data, newdata = ages, p = rates)
  sampler <- mcmccontrol(nsave = 500, nburn = 200)
  list(
    sp = do.call(cROC.sp, c(shared, formula.h = T ~ X, formula.d = T ~ X, B = 0,
                            est.cdf = "empirical")),
    kernel = do.call(cROC.kernel, c(shared, marker = "T", covariate = "X", B = 0)),
    bnp = do.call(cROC.bnp, c(shared, formula.h = spline_formula, formula.d = spline_formula,
                              list(mcmc = sampler)))
  )
}

tabulate_sample <- function(data) {
  set.seed(data$replicate[1])
  fits <- fit_methods(data)
  do.call(rbind, lapply(names(fits), function(method) {
    data.frame(scenario = data$scenario[1], replicate = data$replicate[1], method = method,
               X = ages$X, auc = fits[[method]]$AUC[, 1], roc = fits[[method]]$ROC$est[, 11])
  }))
}

tables <- lapply(split(samples, samples[c("replicate", "scenario")]), tabulate_sample)
write.csv(do.call(rbind, tables), row.names = FALSE, quote = FALSE)
