"""Every workload, with its peers and its targets."""

import math
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase

from benchmarks.cliffs import CLIFFS
from benchmarks.data import Clicks, Embeddings, Graded, OneHot, Real, Synthetic, Text

GB = 1e9


@dataclass(frozen=True)
class Workload:
    name: str  # suite/case
    task: str  # the function of each peer's file that does the work
    data: Synthetic | Real | None = None
    peers: tuple = ()  # likely fastest first, since the best time so far caps the rest
    target: float | None = None  # least ratio to the fastest peer at its defaults
    equal_target: float | None = None  # least ratio at equal accuracy
    near_gram_target: float | None = None  # replaces `target` if the peer is within 1.5× of XᵀX
    seconds_limit: float | None = None
    memory_limit: float | None = None  # bytes
    memory_share: float | None = None  # of the bytes of X
    loss: str = "squared"
    l1_ratio: float = 1.0
    intercept: bool = True
    lam: float | None = None  # one value, as a share of lam_max under an L1 penalty; else a grid
    depth: float | None = None  # the grid's last value over its first
    weighted: bool = False
    bounds: tuple = (-math.inf, math.inf)
    targets: int = 1
    group_size: int = 1  # Runs of this many columns enter together.
    joint: bool = False
    order: str = "C"  # Riata's layout: by rows, or "F" by columns. Peers get their best
    estimator: str = ""
    file: str = ""
    commands: dict = field(default_factory=dict)  # per peer; <name> is an input file
    once: bool = False  # a single run, with none before it to warm up

    @property
    def suite(self):
        return self.name.split("/")[0]


DIABETES = Real("diabetes")
CUBIC = Real("diabetes", degree=3)
AMES = Real("ames.csv", "Sale_Price")
GASOLINE = Real("gasoline.csv", "octane")
GOLUB = Real("golub.csv.gz", "class", ignore=("train",))
RATINGS = Real("lme4/InstEval", "y", ("rownames",), all_levels=True)
IMDB = Real("imdb.svmlight.gz")
MOVIES = Real(
    "dslabs/movielens", "rating", ("rownames", "title", "genres", "timestamp"), all_levels=True
)
JOBS = Real("modeldata/hpc_data", "class", ("rownames",))
TALL = Synthetic(200_000, 200, 40, chain=0.6)
SQUARE = Synthetic(2000, 2000, 100, common=0.5)
WIDE = Synthetic(500, 20_000, 50, chain=0.6)
TINY = Synthetic(100, 5, 3)
# For work that costs the peers many times a lasso path.
MEDIUM = {
    "small": Synthetic(500, 20, 8, chain=0.6),
    "tall": Synthetic(50_000, 100, 20, chain=0.6),
    "wide": Synthetic(200, 10_000, 20, chain=0.6),
    "sparse": Synthetic(2000, 10_000, 50, values=100_000),
}
# Sparse data as it is met in practice, with a few full columns and very many thin ones.
SKEWED = {
    "tfidf": Text(4000, 20_000, 100, values=400_000),
    "clicks": Clicks(20_000, 10_000, 1000, values=300_000),
}

SKLEARN = ("scikit-learn",)
BY_GRAM = ("scikit-learn", "glmnet", "adelie")
BY_COLUMNS = ("glmnet", "adelie", "scikit-learn", "celer")


def _path(name, data, peers=BY_COLUMNS, **options):
    tall = peers[0] == "scikit-learn"
    goals = {"target": 2, "equal_target": 2 if tall else 4, "intercept": False}
    return Workload(name, "path", data, peers, **goals | options)


def _lasso_paths():
    for name, data in {
        "diabetes": DIABETES,
        "cubic-diabetes": CUBIC,
        "ames": AMES,
        "gasoline": GASOLINE,
        "golub": GOLUB,
        "tall": TALL,
        "square": SQUARE,
        "wide": WIDE,
        "wide-correlated": Synthetic(200, 50_000, 20, common=0.5),
        "sparse": Synthetic(20_000, 50_000, 500, values=1_500_000),
    }.items():
        peers = (*BY_GRAM, "celer") if data is TALL else BY_COLUMNS
        yield _path(f"lasso/{name}", data, (*peers, "skglm"))


def _cross_validation():
    for name, data in {"diabetes": DIABETES, "cubic": CUBIC, "tall": TALL, "wide": WIDE}.items():
        peers = ("scikit-learn", "glmnet") if data is TALL else ("glmnet", "adelie", "scikit-learn")
        yield Workload(f"cv/lasso-{name}", "cv", data, peers, target=10)
        target = 10 if data is TALL else 5
        yield Workload(f"cv/loo-ridge-{name}", "loo", data, SKLEARN, target, l1_ratio=0.0)


def _single_fits():
    fits = {
        "least-squares": {"lam": 0.0, "l1_ratio": 0.0},
        "ridge": {"lam": 0.1, "l1_ratio": 0.0},
        "lasso": {"lam": 0.05},
    }
    for shape, data in {"small": DIABETES, "tall": TALL, "wide": WIDE}.items():
        near_gram = 1.3 if data is TALL else None
        base = Workload("", "solve", data, SKLEARN, target=2, near_gram_target=near_gram)
        for name, options in fits.items():
            yield replace(base, name=f"single/{name}-{shape}", **options)
        yield replace(base, name=f"single/lars-{shape}", task="lars", intercept=False)
        yield replace(base, name=f"single/sgd-epochs-{shape}", task="sgd", **fits["ridge"])
    for name, options in fits.items():
        yield Workload(f"single/gram-{name}", "solve", TALL, ("numpy",), target=1, **options)
    yield Workload("single/gram-lasso-path", "path", TALL, ("numpy",), target=1)
    yield Workload("single/descend-100000-epochs", "descend", seconds_limit=0.1)
    yield Workload("single/10000-fits", "loop", TINY, SKLEARN, target=5, lam=0.05)


def _other_losses():
    peers = {
        "logistic": ("glmnet", "adelie", "glum", "skglm", "scikit-learn"),
        "poisson": ("glmnet", "adelie", "glum", "skglm"),
        # adelie penalizes a column's classes as one group, which is another objective.
        "multinomial": ("glmnet", "scikit-learn"),
    }
    real = {
        "logistic": {
            "saheart": Real("saheart.csv", "chd"),
            "golub": GOLUB,
            "chowdary": Real("chowdary.csv.gz", "tissue"),
            "imdb": IMDB,
            "ratings": RATINGS,
        },
        "poisson": {"biochemists": Real("biochemists.csv", "art")},
        "multinomial": {},
    }
    for loss, rivals in peers.items():
        for name, data in (MEDIUM | SKEWED | real[loss]).items():
            # On large inputs SAGA is far behind, as are glum on wide ones and skglm on tall ones.
            small = name in ("small", "saheart", "biochemists")
            behind = () if small else ("scikit-learn", "skglm" if name == "tall" else "glum")
            near = tuple(peer for peer in rivals if peer not in behind)
            goals = {"loss": loss, "target": 2.5 if small else 2}
            goals["equal_target"] = 2 if name == "tall" else 4
            yield Workload(f"glm/{loss}-path-{name}", "path", data, near, **goals)
            if name not in ("chowdary", "imdb", "ratings", *SKEWED):
                # glum and skglm are behind on one path already, and a fold is one more path.
                near = tuple(peer for peer in near if peer not in ("glum", "skglm"))
                yield Workload(f"glm/{loss}-cv-{name}", "cv", data, near, target=4, loss=loss)


def _middling():
    """Hundreds of columns in use, on neither very few rows nor very many."""
    both, square = ("logistic", "poisson"), Synthetic(1200, 1300, 50, chain=0.3)
    for name, data, losses, l1_ratio in (
        ("narrow", Synthetic(1200, 150, 20, chain=0.5), both, 1.0),
        ("square", square, (*both, "multinomial", "cox"), 1.0),
        ("common-factor", Synthetic(700, 4000, 30, common=0.3), both, 1.0),
        ("net", Synthetic(500, 2500, 30, chain=0.5), (*both, "squared"), 0.5),
        ("ridge", Synthetic(3000, 250, 30, chain=0.5), (*both, "multinomial"), 0.0),
        ("one-hot", Clicks(60_000, 500, 100, values=480_000), (*both, "multinomial"), 1.0),
    ):
        for loss in losses:
            peers = ("glmnet",) if loss == "multinomial" else ("glmnet", "adelie")
            options = {"loss": loss, "l1_ratio": l1_ratio}
            yield Workload(f"middling/{loss}-{name}", "path", data, peers, 2, **options)


def _further_losses():
    counts = Real("biochemists.csv", "art")
    survival = Real(
        "survival/rotterdam", "dtime", ("rownames", "pid", "rtime", "recur"), event="death"
    )
    for loss, peers, real in (
        ("cox", ("glmnet", "adelie"), survival),
        ("gamma", ("glum", "glmnet"), DIABETES),
        ("tweedie", ("glum",), counts),
        ("negative_binomial", ("glum",), counts),
        ("huber", ("skglm",), DIABETES),
        ("quantile", SKLEARN, DIABETES),
    ):
        for name, data in (MEDIUM | {"real": real}).items():
            if loss == "quantile" and name == "sparse":  # Each lam takes seconds, on either side.
                data = Synthetic(500, 2000, 20, values=20_000)
            yield Workload(f"losses/{loss}-path-{name}", "path", data, peers, 2, loss=loss)
            if loss in ("cox", "tweedie") or name in ("small", "real"):
                # No peer cross-validates a path of the robust losses.
                rivals, target = ((), None) if loss in ("huber", "quantile") else (peers, 4)
                yield Workload(f"losses/{loss}-cv-{name}", "cv", data, rivals, target, loss=loss)
    yield Workload("losses/huber-path-ames", "path", AMES, ("skglm",), 2, loss="huber")
    for name, data in MEDIUM.items():
        shares = replace(data, trials=10)
        yield Workload(
            f"losses/shares-path-{name}", "path", shares, ("adelie",), 2, loss="logistic"
        )
    for loss in ("cox", "quantile"):
        yield Workload(f"memory/{loss}-path-tall", "path", TALL, memory_share=0.5, loss=loss)


def _groups():
    for name, data in (MEDIUM | {"real": CUBIC}).items():
        kinds = {
            "fives": {"peers": ("adelie",), "group_size": 5},
            "logistic-fives": {"peers": ("adelie",), "group_size": 5, "loss": "logistic"},
        }
        joint = {"peers": ("glmnet", "adelie"), "joint": True}
        if name == "real":
            meats = Real("modeldata/meats", ("water", "fat", "protein"), ("rownames",))
            kinds["three-targets"] = joint | {"data": meats, "targets": 3}
        else:
            kinds["six-targets"] = joint | {"targets": 6}
        classes = joint | {"loss": "multinomial", "data": JOBS if name == "real" else data}
        yield Workload(f"groups/classes-path-{name}", "path", target=2, **classes)
        if name in ("small", "real"):
            yield Workload(f"groups/classes-cv-{name}", "cv", target=4, **classes)
            yield Workload(f"groups/relaxed-cv-{name}", "relaxed_cv", data, ("glmnet",), 4)
        yield Workload(f"groups/adaptive-path-{name}", "adaptive", data)  # No peer has one.
        for kind, options in kinds.items():
            for task, target in (("path", 2), ("cv", 4)):
                yield Workload(
                    f"groups/{kind}-{task}-{name}", task, target=target, **{"data": data} | options
                )
        yield Workload(f"groups/relaxed-path-{name}", "relaxed", data, ("glmnet",), 2)


def _estimators():
    lasso, net, ridge = {"lam": 0.05}, {"lam": 0.05, "l1_ratio": 0.5}, {"lam": 0.1, "l1_ratio": 0.0}
    classes = {
        "LinearRegression": {"lam": 0.0, "l1_ratio": 0.0},
        "Ridge": ridge,
        "Lasso": lasso,
        "ElasticNet": net,
        "Lars": {},
        "LassoLars": lasso,
        "LogisticRegression": {"loss": "logistic", "lam": 0.01, "l1_ratio": 0.0},
        "PoissonRegressor": {"loss": "poisson", **ridge},
        "RidgeCV": {},
        "LassoCV": {},
        "ElasticNetCV": {},
        "LogisticRegressionCV": {"loss": "logistic"},
    }
    for shape, data in ({"tiny": TINY} | MEDIUM).items():
        for name, options in classes.items():
            if data.values and "Lars" in name:
                continue
            base = Workload("", "fit", data, SKLEARN, target=1, estimator=name, **options)
            yield replace(base, name=f"sklearn/{name}-{shape}")
            yield replace(base, name=f"predict/{name}-{shape}", task="predict")
    for shape, data in {
        "embeddings": Embeddings(20_000, 384, 100),
        "one-hot": OneHot(100_000, 10_000, 1000, values=1_000_000),
    }.items():
        # At scikit-learn's default penalty.
        base = Workload("", "fit", data, SKLEARN, target=1, lam=1 / data.rows, l1_ratio=0.0)
        yield replace(base, name=f"sklearn/Ridge-{shape}", estimator="Ridge")
        plain = {"estimator": "LinearRegression", "lam": 0.0}
        yield replace(base, name=f"sklearn/LinearRegression-{shape}", **plain)
        for name, loss in {"": "logistic", "-classes": "multinomial"}.items():
            logistic = {"estimator": "LogisticRegression", "loss": loss}
            yield replace(base, name=f"sklearn/LogisticRegression{name}-{shape}", **logistic)
    large = Text(100_000, 100_000, 500, values=5_000_000)
    for shape, data in (SKEWED | {"imdb": IMDB, "large-text": large}).items():
        base = Workload("", "fit", data, SKLEARN, target=1, lam=0.02)
        yield replace(base, name=f"sklearn/Lasso-{shape}", estimator="Lasso")
        logistic = {"estimator": "LogisticRegression", "loss": "logistic"}
        yield replace(base, name=f"sklearn/LogisticRegression-l1-{shape}", **logistic)


def _command(name, ours, peers=None, **goals):
    peers = peers or {}
    return Workload(name, "command", None, tuple(peers), commands={"riata": ours, **peers}, **goals)


def _commands():
    script = "python -m benchmarks.peers.scripts"
    demo = "riata fit <demo.csv> --target y --save {scratch}/model.json"
    yield _command("command/import", "python -c 'import riata'", seconds_limit=0.2)
    yield _command("command/help", "riata --help", seconds_limit=0.15)
    yield _command("command/demo-fit", demo, seconds_limit=1)
    first = "env NUMBA_CACHE_DIR={scratch}/cache " + demo
    yield _command("command/first-fit", first, seconds_limit=10, once=True)
    for file, target, seconds in (
        ("ames.csv", "Sale_Price", 6),
        ("diamonds.csv.gz", "price", 4),
        ("riboflavin.csv.gz", "y", 4),
    ):
        ours, theirs = f"riata fit <{file}> --target {target}", f"{script} fit <{file}> {target}"
        name = "command/" + file.split(".")[0]
        goals = {"target": 5, "seconds_limit": seconds, "memory_limit": GB}
        yield _command(name, ours, {"scikit-learn": theirs}, **goals)
    ours = "riata predict <model.json> <million.csv> --out {scratch}/scored.csv"
    theirs = script + " predict <pipeline.joblib> <million.csv> {scratch}/scored.csv"
    yield _command("command/predict-million", ours, {"scikit-learn": theirs}, target=2)
    explain = "riata explain <model.json> <million.csv> --out {scratch}/explained.csv"
    for name, line in {
        "explain": explain,
        "evaluate": "riata evaluate <model.json> <million.csv>",
    }.items():
        yield _command(
            f"command/{name}-million", line, {"predict": ours}, target=1 / 2, memory_limit=GB
        )


def _memory():
    for shape, data in {"tall": TALL, "wide": Synthetic(400, 100_000, 20, chain=0.6)}.items():
        base = Workload("", "path", data, memory_share=0.25)
        yield replace(base, name=f"memory/lasso-path-{shape}")
        yield replace(base, name=f"memory/lasso-cv-{shape}", task="cv")
        yield replace(base, name=f"memory/ridge-{shape}", task="solve", lam=0.1, l1_ratio=0.0)
    for rows, columns in ((12_000, 2000), (2000, 12_000), (100, 400_000)):
        # A quarter of X, and one factor of its shorter side.
        shape, share = f"{rows}x{columns}", 0.25 + min(rows, columns) / max(rows, columns)
        base = Workload("", "path", Synthetic(rows, columns, 30), memory_share=round(share, 2))
        yield replace(base, name=f"memory/lasso-path-{shape}")
        yield replace(base, name=f"memory/lasso-cv-{shape}", task="cv")
        yield replace(base, name=f"memory/ridge-{shape}", task="solve", lam=0.1, l1_ratio=0.0)


def _cliffs():
    for name, data in {
        "even": Synthetic(4000, 1000, 100),
        "graded": Graded(4000, 1000, 100),
    }.items():
        yield Workload(f"cliff/ridge-{name}", "path", data, l1_ratio=0.0, depth=1e-15)
    for name, command, seconds, memory, once in CLIFFS:
        yield _command(name, command, seconds_limit=seconds, memory_limit=memory, once=once)


def _big_data():
    for name, file in {"parquet-tenth": "tenth.parquet", "parquet": "big.parquet"}.items():
        ours = f"riata fit <{file}> --target y --penalty lasso"
        floor = {"read+gram": f"python -m benchmarks.peers.scripts gram <{file}>"}
        # The tenth runs warm and first, which leaves nothing for the whole file to compile.
        goals = {"target": 1 / 1.5, "once": True} if name == "parquet" else {}
        yield _command(f"big/{name}", ours, floor, memory_limit=GB, **goals)
    for name, file in {"default-tenth": "tenth.parquet", "default": "big.parquet"}.items():
        ours = f"riata fit <{file}> --target y"
        yield _command(f"big/{name}", ours, memory_limit=GB, once=name == "default")
    yield Workload("big/clusters", "stream", None, ("spark", "dask-ml"), 2, file="tenth.parquet")
    yield Workload("big/mapped-int8", "mapped", file="genotypes.npy", memory_limit=GB, once=True)


def _shapes():
    tall, wide = MEDIUM["tall"], MEDIUM["wide"]
    for rows, columns, terms in ((50, 3, 2), (50, 500, 5), (1000, 1000, 50), (50, 500_000, 5)):
        yield _path(f"shapes/{rows}x{columns}", Synthetic(rows, columns, terms, chain=0.3))
    for rows, columns, terms in ((5_000_000, 3, 2), (1_000_000, 20, 8), (10_000, 1000, 100)):
        yield _path(f"shapes/{rows}x{columns}", Synthetic(rows, columns, terms, chain=0.3), BY_GRAM)
    for shape, data, peers in (("tall", tall, BY_GRAM), ("wide", wide, BY_COLUMNS)):
        for name, options in {
            "by-rows": {},
            "by-columns": {"order": "F"},
            "float32": {"data": replace(data, dtype="float32")},
            "weights": {"weighted": True},
            "positive": {"bounds": (0.0, math.inf)},
            "box": {"bounds": (-0.05, 0.05)},
            "net-0.1": {"l1_ratio": 0.1},
            "net-0.5": {"l1_ratio": 0.5},
            "ridge": {"l1_ratio": 0.0},
            "low-noise": {"data": replace(data, signal_to_noise=1e4)},
            "deep-grid": {"depth": 1e-6 if data is tall else 1e-4},
        }.items():
            yield replace(_path(f"shapes/{shape}-{name}", data, peers), **options)
    many = Synthetic(2000, 50, 10, chain=0.6)
    yield _path("shapes/1000-targets-path", many, SKLEARN, targets=1000)
    ridge = {"targets": 1000, "lam": 0.1, "l1_ratio": 0.0}
    yield Workload("shapes/1000-targets-ridge", "solve", many, SKLEARN, 2, **ridge)
    yield _path("shapes/dense-truth", Synthetic(3000, 4000, 2000, chain=0.3))
    yield _path("shapes/imdb", IMDB, target=1.5, equal_target=5)
    for name, data in (SKEWED | {"ratings": RATINGS}).items():
        yield _path(f"shapes/{name}", data, intercept=True, depth=1e-2)
    # To the default depth, where nearly every level is in use.
    yield _path("shapes/movies-deep", MOVIES, intercept=True)
    yield _path("shapes/clicks-deep-net", SKEWED["clicks"], intercept=True, l1_ratio=0.5)


WORKLOADS = [
    workload
    for suite in (
        _lasso_paths,
        _cross_validation,
        _single_fits,
        _other_losses,
        _middling,
        _further_losses,
        _groups,
        _estimators,
        _commands,
        _memory,
        _big_data,
        _shapes,
        _cliffs,
    )
    for workload in suite()
]

SUITES = {
    "lasso": "Lasso paths",
    "cv": "Cross-validation",
    "single": "Single fits",
    "glm": "Classes and counts",
    "middling": "Paths of middling size",
    "losses": "Survival, insurance and robust losses",
    "groups": "Groups, joint selection and the relaxed lasso",
    "sklearn": "The scikit-learn classes: fit",
    "predict": "The scikit-learn classes: predict",
    "command": "Whole commands",
    "memory": "Memory",
    "big": "Data larger than memory",
    "shapes": "Other shapes and options",
    "cliff": "Tables that are harder than their size",
}

# Targets for geometric means: a title, a test of the workload, and the least mean ratio.
MEANS = (
    ("The ten lasso paths", lambda w: w.suite == "lasso", 8),
    (
        "Cross-validation of numbers, classes and counts",
        lambda w: w.task in ("cv", "loo") and w.suite in ("cv", "glm"),
        25,
    ),
    ("Cross-validation of classes and counts", lambda w: w.suite == "glm" and w.task == "cv", 8),
    ("Paths of further losses", lambda w: w.suite == "losses" and w.task == "path", 4),
    ("Paths of further penalties", lambda w: w.suite == "groups" and "cv" not in w.task, 4),
    ("scikit-learn classes, one fit", lambda w: w.task == "fit" and "CV" not in w.estimator, 3),
    ("scikit-learn classes, tuned", lambda w: w.task == "fit" and "CV" in w.estimator, 15),
)


def select(patterns):
    """The workloads that match any suite, name or glob; all of them if there is no pattern."""
    chosen = set()
    for pattern in patterns or ["*"]:
        found = {w.name for w in WORKLOADS if w.suite == pattern or fnmatchcase(w.name, pattern)}
        if not found:
            raise LookupError(f"no workload matches {pattern!r}: see --list")
        chosen |= found
    return [workload for workload in WORKLOADS if workload.name in chosen]
