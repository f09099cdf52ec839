# glmnet's answers for test_glmnet.py, at a tight tolerance: Rscript glmnet.R data.csv
suppressMessages(library(glmnet))
data <- read.csv(commandArgs(trailingOnly = TRUE)[1])
x <- as.matrix(data[1:6])
glmnet.control(thresh = 1e-22, maxit = 1e7, epsnr = 1e-14, mxitnr = 1000)

show <- function(name, values) cat(name, sprintf("%.10g", values), "\n")
fit <- function(name, y, ...) {
  terms <- coef(glmnet(x, y, ...))
  show(name, if (is.list(terms)) sapply(terms, as.numeric) else as.numeric(terms))
}

fit("lasso", data$y, lambda = 3)
fit("raw", data$y, lambda = 3, standardize = FALSE)
fit("ridge", data$y, lambda = 30, alpha = 0)
fit("elastic-net", data$y, lambda = 8, alpha = 0.4, weights = data$w)
fit("family-object", data$y, lambda = 0.5, alpha = 0.4, family = gaussian())
fit("factors", data$y, lambda = 3, penalty.factor = c(0, 1, 2, 1, 5, 0.5))
fit("limits", data$y, lambda = 1, lower.limits = 0, upper.limits = 4)
fit("no-intercept", data$y, lambda = 3, intercept = FALSE)
fit("binomial", data$y > 140, lambda = 0.03, alpha = 0.5, family = "binomial")
fit("multinomial", data$class, lambda = 0.03, alpha = 0.5, family = "multinomial")
fit("poisson", data$y, lambda = 2, alpha = 0.5, family = "poisson", offset = log(data$w))
show("grid", glmnet(x, data$y)$lambda[1:20])

lambda <- 40 * 0.6^(0:11)
cv <- cv.glmnet(x, data$y, weights = data$w, foldid = data$fold, lambda = lambda)
show("cross-validation", c(cv$cvm, cv$cvsd, cv$lambda.min, cv$lambda.1se))

both <- cbind(data$y, 100 * data$class + data$a)
fit("mgaussian", both, lambda = 8, family = "mgaussian")
fit("grouped", data$class, lambda = 0.06, family = "multinomial", type.multinomial = "grouped")
relaxed <- glmnet(x, data$y, lambda = lambda, relax = TRUE)
show("relaxed", as.numeric(coef(relaxed, s = lambda[4], gamma = 0.25)))
show("figures", c(relaxed$df, relaxed$dev.ratio))
for (measure in c("mae", "class", "auc")) {
  show(measure, cv.glmnet(x, data$y > 140, family = "binomial", foldid = data$fold,
                          lambda = lambda / 200, type.measure = measure)$cvm)
}
cv <- cv.glmnet(x, data$y, foldid = data$fold, lambda = lambda, relax = TRUE)
show("relaxed-cv", cv$relaxed$statlist[[3]]$cvm)
