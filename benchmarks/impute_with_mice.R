# Usage: Rscript impute_with_mice.R INPUT OUTPUT M CYCLES BY_ARM
# Imputes every column of INPUT but trial and treat, for each value of its column `run`. It writes mice's
# long format to OUTPUT, and prints the seconds that mice took.
arguments <- commandArgs(trailingOnly = TRUE)
suppressMessages(library(mice))
runs <- read.csv(arguments[1])
runs$trial <- as.integer(factor(runs$trial))
runs$person <- seq_len(nrow(runs))
by_arm <- as.logical(arguments[5])
set.seed(0)

impute <- function(part) {
  data <- part[setdiff(names(part), c("run", "person", if (by_arm) "treat"))]
  binary <- sapply(data, function(column) anyNA(column) && all(column %in% c(0, 1, NA)))
  # Binary columns get a logistic regression with an intercept for each trial.
  if (any(binary)) data$trial_label <- factor(data$trial)
  method <- make.method(data)
  method[method != ""] <- "2l.pan"
  predictors <- make.predictorMatrix(data)
  predictors[, "trial"] <- -2
  predictors["trial", ] <- 0
  if (!by_arm) predictors["y", "treat"] <- 2
  if (any(binary)) predictors[, "trial_label"] <- 0
  for (name in names(which(binary))) {
    method[name] <- "logreg"
    predictors[name, c("trial", "trial_label")] <- c(0, 1)
  }
  imputed <- suppressWarnings(mice(
    data, m = as.integer(arguments[3]), maxit = as.integer(arguments[4]),
    method = method, predictorMatrix = predictors, printFlag = FALSE
  ))
  long <- complete(imputed, "long")
  long$trial_label <- NULL
  long[c("run", "treat", ".id")] <- part[rep(seq_len(nrow(part)), imputed$m), c("run", "treat", "person")]
  long
}

parts <- split(runs, if (by_arm) list(runs$run, runs$treat) else runs$run)
seconds <- system.time(completed <- lapply(parts, impute))[["elapsed"]]
write.csv(do.call(rbind, completed), arguments[2], row.names = FALSE)
cat(seconds, "\n")
