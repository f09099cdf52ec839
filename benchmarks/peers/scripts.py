"""What a user would write without Riata. Run as `python -m benchmarks.peers.scripts NAME ...`."""

import sys


def _lasso():
    """Encoding, scaling and a lasso tuned by ten-fold cross-validation."""
    from sklearn.compose import make_column_selector, make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import LassoCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    categories = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    encoder = make_column_transformer(
        (SimpleImputer(add_indicator=True), make_column_selector(dtype_include="number")),
        (categories, make_column_selector(dtype_exclude="number")),
    )
    return make_pipeline(encoder, StandardScaler(), LassoCV(cv=10))


def _read(file, target):
    import pandas as pd

    table = pd.read_csv(file)
    return table.drop(columns=target), table[target]


def fit(file, target):
    """Ten outer folds around a ten-fold lasso and a leave-one-out ridge, then a refit."""
    import numpy as np
    from sklearn.linear_model import RidgeCV
    from sklearn.model_selection import KFold, cross_val_score

    X, y = _read(file, target)
    lasso = _lasso()
    ridge = _lasso().set_params(lassocv=RidgeCV(np.geomspace(1e-3, 1e6, 100)))
    options = {"cv": KFold(10, shuffle=True), "scoring": "neg_mean_squared_error", "n_jobs": -1}
    best = max((lasso, ridge), key=lambda model: cross_val_score(model, X, y, **options).mean())
    print(best.fit(X, y)[-1].coef_)


def save(file, target, saved):
    import joblib

    joblib.dump(_lasso().fit(*_read(file, target)), saved)


def predict(saved, file, scored):
    import joblib
    import pandas as pd

    predictions = joblib.load(saved).predict(pd.read_csv(file))
    pd.DataFrame({"prediction": predictions}).to_csv(scored, index=False)


def gram(file):
    """Read a Parquet file and take XᵀX, a row group at a time on every core."""
    from concurrent.futures import ThreadPoolExecutor

    import numpy as np
    import pyarrow.parquet as pq
    from threadpoolctl import threadpool_limits

    from benchmarks.peers import CORES

    metadata = pq.read_metadata(file)

    def product(group):
        table = pq.ParquetFile(file, metadata=metadata).read_row_group(group, use_threads=False)
        columns = np.stack([column.to_numpy() for column in table.columns])
        return columns @ columns.T

    with threadpool_limits(1), ThreadPoolExecutor(CORES) as pool:
        print(sum(pool.map(product, range(metadata.num_row_groups))).trace())


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
