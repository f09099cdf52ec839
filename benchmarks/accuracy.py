"""The default model's test error and time on real tables, beside boosting and a plain line.

The explainable boosting machine takes minutes in all, so the peers' results are kept under build/.
"""

import argparse
import json
import time
import warnings

import numpy as np

from benchmarks import BUILD
from benchmarks.real_tables import REPORTED, TUNING, split

_KEPT = BUILD / "accuracy-peers.json"


def _riata(train, test, target, classes, **options):
    import riata

    start = time.perf_counter()
    model = riata.fit(train, target, **options)
    seconds, scored = time.perf_counter() - start, model.predict(test)
    if classes is None:
        return scored["prediction"].to_numpy(), seconds
    return scored.filter(like="probability_").to_numpy(), seconds


def _estimator(model, X, train, target, classes):
    start = time.perf_counter()
    model.fit(X[: len(train)], train[target])
    seconds = time.perf_counter() - start
    return (model.predict if classes is None else model.predict_proba)(X[len(train) :]), seconds


def _predictors(train, test, target):
    import pandas as pd

    X = pd.concat([train, test]).drop(columns=target)
    return X.astype(dict.fromkeys(X.select_dtypes(exclude="number").columns, "category"))


def _boosting(train, test, target, classes):
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    kind = HistGradientBoostingRegressor if classes is None else HistGradientBoostingClassifier
    model = kind(
        learning_rate=0.05, max_leaf_nodes=15, max_iter=2000, early_stopping=True, random_state=0
    )
    return _estimator(model, _predictors(train, test, target), train, target, classes)


def _ebm(train, test, target, classes):
    from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor

    kind = ExplainableBoostingRegressor if classes is None else ExplainableBoostingClassifier
    return _estimator(kind(), _predictors(train, test, target), train, target, classes)


def _line(*arguments):
    return _riata(*arguments, degree=1)


METHODS = {"riata": _riata, "line": _line, "boosting": _boosting, "ebm": _ebm}


def measure(method, table):
    """The share of the test rows' squared error or log loss that is removed, and the seconds."""
    train, test = split(*table)
    target = table[1]
    y, known = test[target].to_numpy(), train[target].to_numpy()
    numeric = train[target].dtype.kind in "if" and train[target].nunique() > 2
    classes = None if numeric else np.unique(known)
    with warnings.catch_warnings(action="ignore"):
        found, seconds = METHODS[method](train, test, target, classes)
    if numeric:
        return 1 - np.mean((y - found) ** 2) / np.mean((y - known.mean()) ** 2), seconds
    actual, shares = y[:, None] == classes, (known[:, None] == classes).mean(axis=0)
    return 1 - np.log(found[actual].clip(1e-15)).mean() / np.log(actual @ shares).mean(), seconds


def _kept(method, table, again):
    kept, key = json.loads(_KEPT.read_text()) if _KEPT.exists() else {}, f"{method} {table[0]}"
    if again or key not in kept:
        kept[key] = measure(method, table)
        _KEPT.write_text(json.dumps(kept, indent=1))
    return kept[key]


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("--tuning", action="store_true", help="the tables that were tuned on")
    parser.add_argument("--again", nargs="*", default=[], help="tables on which to rerun the peers")
    arguments = parser.parse_args()
    BUILD.mkdir(parents=True, exist_ok=True)
    for table in TUNING[0], TUNING[2]:  # Kernels are loaded, or compiled, before any timing.
        measure("riata", table)
    print(f"{'':28}", *(f"{name:>9}" for name in METHODS), " seconds  EBM's")
    rows = []
    for table in TUNING if arguments.tuning else REPORTED:
        row = [measure(method, table) for method in ("riata", "line")]
        row += [_kept(method, table, table[0] in arguments.again) for method in ("boosting", "ebm")]
        print(
            f"{table[0]:28}",
            *(f"{share:9.3f}" for share, _ in row),
            f"{row[0][1]:8.2f} {row[3][1]:6.1f}",
            flush=True,
        )
        rows.append(row)
    shares, seconds = np.transpose(rows)
    (ours, _, boosting, ebm), speed = shares.mean(axis=1), seconds[3] / seconds[0]
    print(f"{'Mean':28}", *(f"{mean:9.3f}" for mean in shares.mean(axis=1)))
    for what, value, target in [
        ("Above EBM", ours - ebm, 0),
        ("Above boosting", ours - boosting, 0.01),
        ("Worst against the line", (shares[0] - shares[1]).min(), -0.02),
        ("Speed against EBM, geometric mean", np.exp(np.log(speed).mean()), 20),
        ("Speed against EBM, least", speed.min(), 2),
    ]:
        print(f"{what}: {value:.3f}, target {target}  [{'met' if value >= target else 'missed'}]")


if __name__ == "__main__":
    main()
