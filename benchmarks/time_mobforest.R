# Prints the seconds that mobForest takes for some trees with their importance, on one core.
# Usage: Rscript time_mobforest.R CSV TREES
arguments <- commandArgs(trailingOnly = TRUE)
d <- read.csv(arguments[1])
suppressMessages({library(party); library(mobForest)})
controls <- mobforest.control(ntree = as.integer(arguments[2]))
seconds <- system.time(
  mobforest.analysis(y ~ treat, grep("^x", names(d), value = TRUE), d, controls, processors = 1, seed = 1)
)
cat("\n", seconds[["elapsed"]], "\n")
