# Samples the effect model with rstanarm's defaults, writes the draws chain after chain, and prints the seconds.
# Usage: Rscript stan_draws.R CSV FORMULA CORES OUTPUT
arguments <- commandArgs(trailingOnly = TRUE)
d <- read.csv(arguments[1], stringsAsFactors = TRUE)
suppressMessages(library(rstanarm))
start <- Sys.time()
fit <- suppressWarnings(stan_lmer(as.formula(arguments[2]), d, cores = as.integer(arguments[3]), seed = 1, refresh = 0))
seconds <- as.numeric(Sys.time() - start, units = "secs")
draws <- as.matrix(fit)
write.csv(draws[, !startsWith(colnames(draws), "b[")], arguments[4], row.names = FALSE)
cat("\n", seconds, "\n")
