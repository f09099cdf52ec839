"""dask-ml: one lasso fit to a Parquet file, by its default ADMM, with the data kept in memory."""

import dask.dataframe as dd
from dask_ml.linear_model import LinearRegression


def stream(problem):
    def call():
        table = dd.read_parquet(problem.file, split_row_groups=True).persist()
        X, y = (part.to_dask_array(lengths=True) for part in (table.drop(columns="y"), table["y"]))
        # It sums squared errors, so lam = 0.01 is 1/C = 2n·0.01.
        return LinearRegression(penalty="l1", C=1 / (0.02 * len(y))).fit(X, y)

    return call, None
