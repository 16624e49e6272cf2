# Grows the paper's four trees on each data set of a file, and prints the mean seconds for one.
# Usage: Rscript time_study.R CSV
all <- read.csv(commandArgs(trailingOnly = TRUE)[1])
suppressMessages(library(glmertree))
moderators <- paste0("x", 1:15, collapse = " + ")
models <- c(
  "y ~ treat", "y ~ treat | trial", "y ~ treat | (1 | trial) + (0 + treat | trial)",
  "y ~ trial + treat | (0 + treat | trial)"
)
times <- numeric()
for (d in split(all, all$data_set)) {
  d$trial <- factor(d$trial)
  for (model in models) {
    grow <- if (model == models[1]) partykit::lmtree else lmertree
    formula <- as.formula(paste(model, "|", moderators))
    start <- Sys.time()
    suppressMessages(suppressWarnings(eval(bquote(.(grow)(.(formula), data = d, minsize = 20)))))
    times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
  }
}
cat("\n", mean(times), "\n")
