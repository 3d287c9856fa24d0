# Write proc.csv: the quantities that both pROC and a CQR model without covariates compute.
source("tests/data/r/common.R")
suppressPackageStartupMessages(library(pROC))

fit_roc <- function(data, marker, direction = "higher") {
  inequality <- if (direction == "higher") "<" else ">"
  roc(data$D, data[[marker]], levels = 0:1, direction = inequality, quiet = TRUE)
}

# The rate 0.77 is on no vertical or horizontal segment, where pROC and rocformula return opposite
# endpoints.
compute_measures <- function(curve, cutoff) {
  compute_partial_auc <- function(focus, standardize) {
    auc(curve, partial.auc = c(1, 0.8), partial.auc.focus = focus,
        partial.auc.correct = standardize, allow.invalid.partial.auc.correct = TRUE)
  }
  youden <- coords(curve, "best", best.method = "youden")
  youden <- youden[which.max(youden$specificity), ]
  min_cost <- coords(curve, "best", best.method = "youden", best.weights = c(3, 0.1))
  min_cost <- min_cost[which.max(min_cost$specificity), ]
  at_cutoff <- coords(curve, cutoff, input = "threshold")
  c(
    auc = auc(curve),
    variance = var(curve),
    partial_by_specificity = compute_partial_auc("sp", standardize = FALSE),
    standardized_by_specificity = compute_partial_auc("sp", standardize = TRUE),
    partial_by_sensitivity = compute_partial_auc("se", standardize = FALSE),
    standardized_by_sensitivity = compute_partial_auc("se", standardize = TRUE),
    sensitivity_at_specificity = coords(curve, 0.77, input = "specificity")$sensitivity,
    specificity_at_sensitivity = coords(curve, 0.77, input = "sensitivity")$specificity,
    youden_cutoff = youden$threshold,
    youden_sensitivity = youden$sensitivity,
    youden_specificity = youden$specificity,
    cost_sensitivity = min_cost$sensitivity,
    cost_specificity = min_cost$specificity,
    cutoff_sensitivity = at_cutoff$sensitivity,
    cutoff_specificity = at_cutoff$specificity
  )
}

# The unpaired test takes `marker` from the odd rows and `other` from the even rows.
run_delong_tests <- function(data, marker, other) {
  is_odd <- seq_len(nrow(data)) %% 2 == 1
  paired <- roc.test(fit_roc(data, marker), fit_roc(data, other), method = "delong", paired = TRUE)
  unpaired <- suppressWarnings(roc.test(
    fit_roc(data[is_odd, ], marker), fit_roc(data[!is_odd, ], other),
    method = "delong", paired = FALSE
  ))
  c(
    paired_statistic = unname(paired$statistic),
    paired_pvalue = paired$p.value,
    paired_ci_lower = paired$conf.int[1],
    unpaired_statistic = unname(unpaired$statistic),
    unpaired_pvalue = unpaired$p.value
  )
}

build_table <- function(dataset_name, marker, other = "", direction = "higher") {
  data <- datasets[[dataset_name]]
  cutoff <- median(data[[marker]], na.rm = TRUE)
  values <- compute_measures(fit_roc(data, marker, direction), cutoff)
  if (nzchar(other)) values <- c(values, run_delong_tests(data, marker, other))
  data.frame(
    data = dataset_name, marker, other, direction, quantity = names(values), value = unname(values)
  )
}

tables <- list(
  build_table("breast_cancer", "Glucose", "Resistin"),
  build_table("heart", "oldpeak", "trestbps"),
  build_table("heart", "thalach", direction = "lower"),
  build_table("hcv", "GGT", "ALT"),
  build_table("asah", "s100b", "ndka"),
  build_table("asah", "wfns", "s100b"),
  build_table("pancreas_wieand", "ca199", "ca125")
)
write_results(tables, "proc.csv", "pROC")
