# Reads seeds from standard input. For each it fits, writes the draws and prints the seconds.
suppressMessages(library(rstanarm))
arguments <- commandArgs(trailingOnly = TRUE)
data <- read.csv(file.path(arguments[1], "data.csv"))
tune <- as.integer(arguments[2])
cores <- if (nrow(data) * ncol(data) > 1000) 2 else 1  # forking costs more than a tiny fit

seeds <- file("stdin", "r")
while (length(seed <- readLines(seeds, n = 1))) {
  elapsed <- system.time(
    fit <- stan_glm(y ~ ., data = data, family = binomial(), prior = normal(0, 2.5),
                    prior_intercept = normal(0, 2.5), chains = 4, cores = cores, warmup = tune,
                    iter = tune + 1000, seed = as.integer(seed), refresh = 0, mean_PPD = FALSE)
  )[["elapsed"]]
  writeBin(as.vector(as.array(fit)), file.path(arguments[1], "draws"))
  cat(elapsed, "\n")
  flush(stdout())
}
