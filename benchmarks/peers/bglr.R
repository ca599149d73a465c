# BGLR under gpdask's priors: Rscript bglr.R FOLDER MODEL ITERATIONS BURN_IN SCALE RESIDUAL_SCALE.
# FOLDER holds z (animals by SNPs) and y as doubles; the SNP effects are written there. Prints JSON.
suppressMessages(library(BGLR))
arguments <- commandArgs(TRUE)
setwd(arguments[1])
read <- function(name) readBin(name, "double", file.size(name) / 8)
y <- read("y")
z <- read("z")
dim(z) <- c(length(y), length(z) / length(y))
scale <- as.numeric(arguments[5])
term <- list(X = z, model = arguments[2], df0 = 4, S0 = scale, probIn = 0.05, saveEffects = TRUE)
if (arguments[2] == "BayesB") {
  # Huge counts fix the share of SNPs, and a huge shape fixes the scale.
  term <- c(term, counts = 1e9, shape0 = 1e9, rate0 = 1e9 / scale)
} else {
  term <- c(term, counts = 1e-6) # uniform
}
set.seed(1)
time <- system.time(fit <- BGLR(
  y, ETA = list(term), nIter = as.integer(arguments[3]), burnIn = as.integer(arguments[4]),
  df0 = 4, S0 = as.numeric(arguments[6]), verbose = FALSE
))
# fit$ETA[[1]]$b also averages the prior draws of excluded SNPs, which is noise; the saved effects do not.
writeBin(colMeans(readBinMat("ETA_1_b.bin")), "effects")
cat(sprintf('{"seconds": %f, "version": "%s"}\n', time[1] + time[2], packageVersion("BGLR")))
