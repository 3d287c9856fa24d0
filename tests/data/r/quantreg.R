# Write quantreg.csv: composite quantile regression, solved as one linear program on the design
# matrix stacked once per quantile.
source("tests/data/r/common.R")

fit_cqr <- function(marker, design, status, n_quantiles) {
  quantile_levels <- seq_len(n_quantiles) / (n_quantiles + 1)
  stacked_design <- cbind(
    kronecker(rep(1, n_quantiles), design),
    kronecker(diag(n_quantiles), 1 - status),
    kronecker(diag(n_quantiles), status)
  )
  stacked_marker <- rep(marker, n_quantiles)
  tau <- rep(quantile_levels, each = length(marker))
  fit <- quantreg::rq.fit.fnb(
    stacked_design, stacked_marker, rhs = colSums(stacked_design * (1 - tau)), eps = 1e-10
  )
  resid <- stacked_marker - stacked_design %*% fit$coefficients
  list(slopes = fit$coefficients[seq_len(ncol(design))], loss = sum(resid * (tau - (resid < 0))))
}

build_table <- function(dataset_name, marker, covariates, n_quantiles) {
  data <- na.omit(datasets[[dataset_name]][c(marker, covariates, "D")])
  main_effects <- as.matrix(data[covariates])
  fit <- fit_cqr(data[[marker]], cbind(main_effects, main_effects * data$D), data$D, n_quantiles)
  data.frame(
    data = dataset_name, marker, covariates = paste(covariates, collapse = " + "),
    quantiles = n_quantiles, quantity = c("objective", covariates, paste0(covariates, ":D")),
    value = c(fit$loss, fit$slopes)
  )
}

tables <- list(
  build_table("breast_cancer", "Glucose", "Age", n_quantiles = 1),
  build_table("breast_cancer", "Glucose", "Age", n_quantiles = 9),
  build_table("breast_cancer", "Glucose", "Age", n_quantiles = 19),
  build_table("breast_cancer", "Resistin", c("Age", "BMI"), n_quantiles = 9),
  build_table("heart", "thalach", c("age", "chol"), n_quantiles = 9),
  build_table("heart", "oldpeak", "age", n_quantiles = 5),
  build_table("hcv", "AST", c("Age", "ALB"), n_quantiles = 9),
  build_table("asah", "s100b", "age", n_quantiles = 9)
)
write_results(tables, "quantreg.csv", "quantreg")
