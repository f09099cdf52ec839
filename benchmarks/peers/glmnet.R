# glmnet, timed inside R. It speaks the same lines as benchmarks/worker.py.

say <- function(...) {
  cat("\n@", gsub("\n", " ", paste(...)), "\n", sep = "")
  flush(stdout())
}

if (!suppressMessages(require(glmnet))) {
  say("absent", "R has no glmnet")
  quit()
}
has_cores <- suppressWarnings(suppressMessages(require(doParallel)))
if (has_cores) registerDoParallel(cores = max(1, length(parallel::mcaffinity())))
options(warn = -1)

read_npy <- function(folder, name) {
  file <- file.path(folder, paste0(name, ".npy"))
  if (!file.exists(file)) return(NULL)
  input <- file(file, "rb")
  on.exit(close(input))
  header_size <- readBin(input, "integer", 5, size = 2)[5]
  type <- sub(".*'<([fi][48])'.*", "\\1", readChar(input, header_size))
  size <- as.integer(substring(type, 2))
  count <- (file.size(file) - 10 - header_size) / size
  readBin(input, if (startsWith(type, "f")) "double" else "integer", count, size = size)
}

read_problem <- function(folder) {
  problem <- lapply(as.data.frame(read.dcf(file.path(folder, "settings"))), function(value) {
    type.convert(gsub('"', "", value), as.is = TRUE)
  })
  for (name in c("y", "lams", "folds", "weights")) problem[[name]] <- read_npy(folder, name)
  above <- function(name) read_npy(dirname(folder), name)
  shape <- c(problem$rows, problem$columns)
  problem$x <- if (as.logical(problem$sparse)) {
    sparseMatrix(above("indices"), p = above("indptr"), x = above("data"), dims = shape, index1 = FALSE)
  } else {
    structure(above("by_columns"), dim = shape)
  }
  problem
}

# Supplying lambda turns glmnet's early exits off.
timed_call <- function(problem, tolerance) {
  intercept <- as.logical(problem$intercept)
  y <- problem$y
  # For squared loss glmnet divides the ridge term, and only that, by the spread of y.
  spread <- 1
  if (problem$loss == "squared") {
    share <- if (is.null(problem$weights)) rep(1, length(y)) else problem$weights
    spread <- sqrt(weighted.mean((y - intercept * weighted.mean(y, share))^2, share))
  }
  stretch <- problem$l1_ratio + (1 - problem$l1_ratio) * spread
  families <- list(
    squared = "gaussian", logistic = "binomial", poisson = "poisson", multinomial = "multinomial",
    gamma = Gamma("log"), cox = "cox"
  )
  if (problem$loss == "cox") y <- survival::Surv(y[c(TRUE, FALSE)], y[c(FALSE, TRUE)])
  if (as.logical(problem$joint) && problem$loss == "squared") {
    families$squared <- "mgaussian"
    y <- matrix(y, nrow = problem$rows, byrow = TRUE)
  }
  control <- if (tolerance > 0) list(thresh = tolerance, maxit = 1e9) else list()
  fit <- function(solver, ...) {
    # By name and with plain values, since a relaxed fit evaluates its own call again.
    do.call(solver, list(quote(problem$x), quote(y),
      family = families[[problem$loss]], weights = problem$weights, intercept = intercept,
      lambda = problem$lams * stretch, alpha = problem$l1_ratio / stretch, standardize = FALSE,
      lower.limits = problem$lower, upper.limits = problem$upper, control = control,
      type.multinomial = if (as.logical(problem$joint)) "grouped" else "ungrouped", ...
    ))
  }
  if (problem$task == "path") return(function() fit("glmnet"))
  if (problem$task == "relaxed") return(function() fit("glmnet", relax = TRUE))
  parallel <- has_cores && prod(dim(problem$x)) >= 1e5
  relax <- problem$task == "relaxed_cv"
  function() fit("cv.glmnet", foldid = problem$folds + 1, parallel = parallel, relax = relax)$glmnet.fit
}

write_answer <- function(folder, fit, count) {
  coefs <- coef(fit)
  if (inherits(fit, "coxnet")) coefs <- rbind(0, coefs) # It has no intercept.
  if (!is.list(coefs)) coefs <- list(coefs)
  kept <- union(1, which(Reduce(`+`, lapply(coefs, function(b) rowSums(b != 0))) > 0))
  # A path that ends early is scored on its last fit at the remaining lams.
  last <- pmin(seq_len(count), ncol(coefs[[1]]))
  terms <- do.call(rbind, lapply(coefs, function(b) as.vector(b[kept, last])))
  parts <- list(at = seq_len(count) - 1, used = kept[-1] - 2, terms = terms)
  for (name in names(parts)) writeBin(as.double(parts[[name]]), file.path(folder, name))
}

measure <- function(folder, tolerance, again) {
  problem <- read_problem(folder)
  call <- timed_call(problem, tolerance)
  run <- function() {
    start <- Sys.time()
    fit <<- call()
    as.double(Sys.time() - start, units = "secs")
  }
  invisible(gc())
  say("started", Sys.getpid())
  times <- run()
  say("finished")
  while (again && (sum(times) < 0.1 || (length(times) < 3 && sum(times) < 1))) times <- c(times, run())
  write_answer(folder, fit, length(problem$lams))
  say("timed", min(times), "nan", "nan")
}

# R loads functions and finds methods at their first use, which no timing should include.
x <- matrix(rnorm(600), 200)
for (input in list(x, Matrix(x, sparse = TRUE))) {
  for (family in c("gaussian", "binomial", "poisson", "multinomial")) {
    coef(cv.glmnet(input, rep(0:1, 100), family = family, nfolds = 3, lambda = c(0.1, 0.01)))
  }
  coef(cv.glmnet(input, survival::Surv(1:200, rep(0:1, 100)), family = "cox", nfolds = 3, lambda = c(0.1, 0.01)))
  coef(glmnet(input, 1:200, family = Gamma("log"), lambda = c(0.1, 0.01)))
}

say("ready")
requests <- file("stdin", "r")
while (length(line <- readLines(requests, 1))) {
  words <- strsplit(line, "\t")[[1]]
  parallel::mccollect(parallel::mcparallel(tryCatch(
    measure(words[1], as.double(words[3]), words[4] == "1"),
    error = function(error) say("failed", conditionMessage(error))
  )))
  say("done")
}
