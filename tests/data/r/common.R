# Datasets and the CSV writer for the scripts in this directory. Run them from the repository root.
# Each dataset has a 0/1 status column D. The CSV files contain results only, because the external
# datasets cannot be redistributed.

read_bundled <- function(file_name) read.csv(file.path("rocformula", "datasets", file_name))
read_external <- function(file_name) read.csv(file.path("..", "shared", "data", file_name))

datasets <- list(
  breast_cancer = transform(read_bundled("breast_coimbra.csv"), D = as.integer(Classification == 2)),
  heart = transform(read_bundled("heart_cleveland.csv"), D = as.integer(num > 0)),
  hcv = transform(read_bundled("hcv.csv"), D = as.integer(!grepl("Donor", Category))),
  asah = transform(read_external("asah.csv"), D = as.integer(outcome == "Poor")),
  pancreas_wieand = transform(read_external("pancreas_wieand.csv"), D = status)
)

write_results <- function(tables, file_name, package) {
  path <- file.path("tests", "data", "r", file_name)
  writeLines(sprintf("# %s %s", package, packageVersion(package)), path)
  suppressWarnings(write.table(
    do.call(rbind, tables), path, append = TRUE, sep = ",", row.names = FALSE, quote = FALSE
  ))
}
