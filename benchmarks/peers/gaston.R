# GBLUP with REML, given G: Rscript gaston.R FOLDER, which holds g and y as doubles. Prints JSON.
suppressMessages(library(gaston))
setThreadOptions(1)
read <- function(name) {
  path <- file.path(commandArgs(TRUE)[1], name)
  readBin(path, "double", file.size(path) / 8)
}
y <- read("y")
g <- matrix(read("g"), length(y))
time <- system.time(fit <- lmm.diago(y, eigenK = eigen(g, symmetric = TRUE), verbose = FALSE))
cat(sprintf(
  '{"seconds": %f, "h2": %f, "version": "%s"}\n',
  time[1] + time[2], fit$tau / (fit$tau + fit$sigma2), packageVersion("gaston")
))
