# Seconds for an MLE with standard errors: Rscript designs.R matched|ordered FILE
suppressMessages({library(survival); library(ordinal)})
arguments <- commandArgs(trailingOnly = TRUE)
data <- read.csv(arguments[2])
predictors <- grep("^x", names(data), value = TRUE)
if (arguments[1] == "matched") {
  formula <- reformulate(c(predictors, "strata(set)"), "y")
  work <- function() vcov(clogit(formula, data))
} else {
  data$y <- ordered(data$y)
  formula <- reformulate(predictors, "y")
  work <- function() vcov(clm(formula, data = data))
}
invisible(work())
cat(median(replicate(9, {start <- Sys.time(); work(); as.numeric(Sys.time() - start, "secs")})))
