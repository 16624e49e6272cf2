# Times a call on a data frame `d`: says when it starts, and then prints the seconds of each repeat.
# Usage: Rscript time_call.R CSV PACKAGE SETUP CALL SECONDS_OF_REPEATS
arguments <- commandArgs(trailingOnly = TRUE)
d <- read.csv(arguments[1], stringsAsFactors = TRUE)
suppressMessages(library(arguments[2], character.only = TRUE))
invisible(eval(str2expression(arguments[3])))
timed <- str2lang(arguments[4])

report <- function(seconds) {
  cat("\nseconds", seconds, "\n")
  flush(stdout())
}

report(0)
spent <- 0
while (spent < as.numeric(arguments[5])) {
  began <- Sys.time()
  suppressMessages(suppressWarnings(eval(timed, globalenv())))
  seconds <- as.numeric(Sys.time() - began, units = "secs")
  report(seconds)
  spent <- spent + seconds
}
