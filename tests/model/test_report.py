import base64
import html
import json
import os
import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import matplotlib
import numpy as np
import polars as pl
import pytest

import riata
from riata.model.display.report import tables
from riata.support.text import figure
from riata.tables import describe, open_batches

NAMES = [
    "<script>document.title='run'</script>",
    '"><img src=x onerror=alert(1)>',
    "$x^$",
    "_name",
    "{{ 1 }}{% raw %}",
    "房屋面积",
    "מחיר הבית",
    "long" * 80,
]
LABELS = ["</td><script>1</script>", "$^$ 猫", "نعم" * 40]


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.source, self.tags, self.text = source, [], ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def all(self, name):
        return [attributes for tag, attributes in self.tags if tag == name]


def page_of(model, folder):
    model.report(folder / "report.html")
    return Page((folder / "report.html").read_text("utf-8"))


def table(loss="squared", names=("a", "b", "c"), labels=("no", "yes", "maybe"), rows=90):
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, len(names)))
    score = X[:, :8].sum(axis=1) + random.normal(size=rows)
    ranks = score.argsort().argsort()
    y = {
        "squared": score + 20,
        "poisson": random.poisson(np.exp(score / 3 + 1)),
        "logistic": np.array(labels)[ranks * 2 // rows],
        "multinomial": np.array(labels)[ranks * len(labels) // rows],
    }[loss]
    return pl.DataFrame(X, schema=list(names), orient="row").with_columns(y=pl.Series(y))


@pytest.fixture(scope="module")
def model():
    return riata.fit(table(), "y", "lasso", folds=3, stability=5)


@pytest.fixture(scope="module", params=["squared", "multinomial"])
def hostile(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("hostile") / "a&b {{ 2 }} $^$.csv"
    target = "</title><script>2</script>"
    levels = pl.Series("kind", LABELS * 30)
    table(request.param, NAMES, LABELS).rename({"y": target}).with_columns(levels).write_csv(path)
    return riata.fit(path, target, "ridge", lam=50.0, folds=3)


@pytest.mark.parametrize("loss", ["squared", "logistic", "multinomial", "poisson"])
@pytest.mark.parametrize("penalty", ["lasso", "ridge", "elastic-net", "none"])
def test_every_loss_and_penalty_after_reloading(loss, penalty, tmp_path):
    riata.fit(table(loss), "y", penalty, loss=loss, folds=3, save=tmp_path / "model.json")
    loaded = riata.load(tmp_path / "model.json")
    page, classes = page_of(loaded, tmp_path), loss in ("logistic", "multinomial")
    assert re.search("<h2>(.*?)</h2>", page.source)[1] == f"Verdict: {loaded.verdict}"
    assert figure(loaded.heldout_error ** (0.5 if loss == "squared" else 1)) in page.text
    for heading in ("ROC curve", "Calibration", "Confusion table"):
        assert (f"<h3>{heading}" in page.source) == classes
    assert ("<h3>Residuals" in page.source) != classes
    assert ("Std. error" in page.text) == (loaded.standard_errors is not None)
    assert "<h3>Cross-validation" in page.source
    assert loaded.verdict in loaded._repr_html_()


@pytest.mark.parametrize(
    ("frame", "options"),
    [
        (table().head(1), {}),
        (table().head(3), {}),
        (table().with_columns(y=pl.lit(5.0)), {}),
        (table().select("y", a=pl.lit(1.0)), {}),
        (table().select("y", a=(pl.col("a") > 0).cast(pl.String) + "!"), {}),
        (table().select("a", y=pl.col("y") * 1e100), {"degree": 1}),
        (table().select("a", y=pl.col("y") * 1e-100), {"degree": 1}),
        (table().select("a", "y").head(20), {"degree": 15, "penalty": "none"}),
        (table().select("a", "y"), {"basis": "spline", "degree": 6}),
        (table(), {"lam": 1e6, "penalty": "lasso"}),
        (table(), {"radius": 0.5, "penalty": "lasso"}),
        (table(), {"log_target": True, "tolerance": 1, "holdout": 0.3, "ignore": "c"}),
    ],
)
def test_unusual_fits(frame, options, tmp_path):
    fitted = riata.fit(frame, "y", **options)
    for page in (page_of(fitted, tmp_path), Page(fitted._repr_html_())):
        assert fitted.record.diagnosis.evidence in page.text
        assert not re.search(r"\b(None|nan|inf)\b", page.text)


def test_a_remedy_is_shown_only_where_a_rival_won(tmp_path):
    beaten, sound = (riata.fit(table(), "y", "lasso", lam) for lam in (1e6, None))
    assert beaten.remedy.startswith("riata.fit(")
    assert sound.remedy is None
    for page in (page_of(beaten, tmp_path), Page(beaten._repr_html_())):
        assert beaten.remedy in page.text
    assert "riata.fit(" not in page_of(sound, tmp_path).text


def drawn_text(page):
    """Of each picture. Matplotlib writes every string as a comment before its outlines."""
    pictures = (base64.b64decode(image["src"].split(",")[1]).decode() for image in page.all("img"))
    return [re.findall("<!-- (.*?) -->", svg) for svg in pictures]


def test_dates_are_drawn_as_dates(tmp_path):
    days = pl.int_range(19_000, 19_090, eager=True)
    frame = table().select(when=days.cast(pl.Date), y=pl.col("y") + days - 19_000)
    page = page_of(riata.fit(frame, "y", folds=3), tmp_path)
    for texts in drawn_text(page)[:2]:  # The fitted curve, and the effect.
        assert "2022" in texts
        assert not any(text.startswith("19,0") for text in texts)


@pytest.fixture(scope="module")
def smooth():
    random = np.random.default_rng(0)
    a, b, kind = *random.uniform(-2, 2, (2, 600)), random.integers(0, 3, 600)
    y = np.sin(2 * a) + b * (kind - 1) + kind + random.normal(0, 0.2, 600)
    frame = pl.DataFrame({NAMES[0]: a, NAMES[-1]: b, NAMES[5]: np.array(LABELS)[kind], "y": y})
    return riata.fit(frame, "y", folds=3)


def test_effects_lead_for_the_automatic_model(smooth, tmp_path):
    page, view = page_of(smooth, tmp_path), Page(smooth._repr_html_())
    assert smooth.record.estimate.basis == "smooth"
    for each in (page, view):
        assert "Coefficient" not in each.text
        assert not each.all("script")
        assert all(effect.phrase in each.text for effect in smooth.effects)
    section = Page(re.search('(?s)<section id="effects">.*?</section>', page.source)[0])
    assert len(section.all("figure")) == len(smooth.effects)
    assert any(image["alt"].startswith("Heat map") for image in section.all("img"))
    assert "Error against shape" in page.text
    (kind,) = (effect for effect in smooth.effects if effect.name == NAMES[5])
    assert f"+{figure(max(kind.values), 3)}" in section.text
    assert smooth.record.diagnostics.curve is None
    assert page.source == page_of(smooth, tmp_path).source


def test_levels_of_a_log_target_are_factors():
    kind = np.arange(60) % 2
    frame = pl.DataFrame({"kind": np.array(["a", "b"])[kind], "y": 10.0 * 9**kind})
    (row,) = tables.effects(riata.fit(frame, "y", "none", log_target=True, folds=3).record)
    assert [(level.name, level.value) for level in row.levels] == [("b", "×3"), ("a", "×0.333")]
    assert row.size == "×3"


def test_columns_have_their_range(model, tmp_path):
    text = " ".join(re.sub("<[^>]*>", " ", page_of(model, tmp_path).source).split())
    for column in table():
        assert (
            f"{column.name} number 0 {figure(column.min(), 6)} {figure(column.max(), 6)} " in text
        )


def test_sparse_features_have_their_range(tmp_path):
    (tmp_path / "rows.svm").write_text("1 1:-2 2:5\n2 2:7\n3 1:-1 2:6\n")
    columns = describe(open_batches(tmp_path / "rows.svm"))["columns"]
    assert [(c["min"], c["max"]) for c in columns if c["kind"] == "sparse"] == [(-2, 0), (5, 7)]


def test_the_worst_miss_is_in_the_picture(tmp_path):
    frame = table(rows=3000).with_columns(y=pl.col("y") + 5000 * (pl.int_range(3000) == 1234))
    page = page_of(riata.fit(frame, "y", "ridge", 1.0, folds=3), tmp_path)
    for texts in drawn_text(page)[-2:]:
        assert "4,000" in texts


def test_the_path_is_numbered_as_the_table(tmp_path):
    random = np.random.default_rng(0)
    a, b, noise = random.normal(size=(3, 90))
    # The two alike columns are small at this lambda, and the largest once it is weak.
    frame = pl.DataFrame({"a": a, "twin": a + 0.05 * noise, "b": b, "y": b + noise + 0.1 * a})
    fitted = riata.fit(frame, "y", "ridge", 1.0, folds=3)
    key = re.findall(r"<b>(\d)</b> <bdi>(\w+)", page_of(fitted, tmp_path).source)
    assert key == [(str(k), name) for k, name in enumerate(fitted.record.estimate.effects, 1)]
    assert key[0] == ("1", "b")


def test_long_names_stay_distinct(tmp_path):
    names = [f"{'before ' * 20}{word}{' after' * 20}" for word in ("tea", "milk", "rice")]
    page = page_of(riata.fit(table(names=names), "y", "ridge", folds=3), tmp_path)
    assert len(set(re.findall("<bdi>(before.*?)</bdi>", page.source))) == 3


def test_a_named_degree_is_drawn_among_its_rivals(tmp_path):
    fitted = riata.fit(table().select("a", "y"), "y", degree=3, folds=3)
    assert any("this model: 3" in texts for texts in drawn_text(page_of(fitted, tmp_path)))


@pytest.mark.parametrize("name", ["cubic", "log", "logistic", "multinomial", "spline"])
def test_a_version_1_file_has_a_report(name, tmp_path):
    loaded = riata.load(Path(__file__).parents[1] / "data" / "saved" / f"{name}.json")
    page = page_of(loaded, tmp_path)
    assert "<h2>Coefficients" in page.source
    assert "How each column acts" not in page.text
    assert ("The fitted curve" in page.text) == (loaded.record.diagnostics.curve is not None)


def test_the_page_stands_alone(model, tmp_path):
    page = page_of(model, tmp_path)
    assert not {"script", "link", "a", "iframe"} & {tag for tag, _ in page.tags}
    assert not re.search(r"url\(|@import|https?:", page.source)
    assert len(page.all("img")) == 7
    for image in page.all("img"):
        kind, data = image["src"].split(",")
        assert kind == "data:image/svg+xml;base64"
        assert len(image["alt"]) > 20
        svg = base64.b64decode(data).decode()
        defined = {element.get("id") for element in ElementTree.fromstring(svg).iter()}
        assert set(re.findall(r'(?:href="|url\()#?([^")]+)', svg)) <= defined


def test_the_same_model_gives_the_same_page(model, tmp_path):
    model.save(tmp_path / "model.json")
    reloaded = riata.load(tmp_path / "model.json")
    assert page_of(model, tmp_path).source == page_of(reloaded, tmp_path).source


def test_coefficients_and_stability_are_the_models(model, tmp_path):
    text = " ".join(re.sub("<[^>]*>", " ", page_of(model, tmp_path).source).split())
    for name, value in model.coefficients.items():
        assert f" {name} {figure(value, 5)} {model.stability[name]:.0%} " in text


def test_matplotlib_is_left_alone(model, tmp_path):
    model.save(tmp_path / "model.json")
    code = """
import sys, riata
model = riata.load("model.json")
model._repr_html_()
assert "matplotlib" not in sys.modules
import matplotlib
before = dict(dict.items(matplotlib.rcParams))
model.report("report.html")
assert dict(dict.items(matplotlib.rcParams)) == before
assert "matplotlib.pyplot" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


def test_a_dark_style_leaves_the_pictures_readable(model, tmp_path):
    white = dict.fromkeys(
        ["text.color", "axes.labelcolor", "xtick.color", "ytick.color"], "#fedcba"
    )
    with matplotlib.rc_context(
        white | {"axes.facecolor": "#fedcba", "savefig.facecolor": "#fedcba"}
    ):
        images = page_of(model, tmp_path).all("img")
    assert not any(b"#fedcba" in base64.b64decode(image["src"].split(",")[1]) for image in images)


def test_a_wide_table_gives_a_small_page(tmp_path):
    frame = table(names=[f"gene{j}" for j in range(3000)], rows=30)
    page = page_of(riata.fit(frame, "y", "ridge", folds=3), tmp_path)
    assert len(page.source) < 500_000
    assert "3,000 of 3,000" in page.text
    assert "The 200 largest are listed" in page.text


def test_many_classes_keep_every_row_of_those_shown(tmp_path):
    frame = table("multinomial", labels=[f"class {k}" for k in range(14)], rows=140)
    fitted = riata.fit(frame, "y", "ridge", folds=3)
    assert [sum(row) for row in tables.confusion(fitted.record).counts] == [10] * 12
    assert "12 commonest of 14" in page_of(fitted, tmp_path).text


def test_names_stay_text(hostile, tmp_path):
    for page in (page_of(hostile, tmp_path), Page(hostile._repr_html_())):
        assert not page.all("script")
        assert not any(key.startswith("on") for _, keys in page.tags for key in keys)
        assert all(name[:50] in page.text for name in [*NAMES, hostile.record.target.name])


def test_marks_that_reverse_text_are_spelt_out(tmp_path):
    page = page_of(riata.fit(table(names=["a\u202eb", "c"]), "y", folds=3), tmp_path)
    assert "\u202e" not in page.source


def test_the_notebook_view_cannot_restyle_the_notebook(model):
    view = Page(model._repr_html_())
    assert not view.all("style")
    assert not any("id" in attributes for _, attributes in view.tags)
    # Fixed colours of text or ground would vanish on one theme or the other.
    assert not re.search(r"background|color:(?!inherit)", view.source)


MEASURE = """<meta charset="utf-8">%s<output></output>
<script>onload = () => {
  document.querySelector("output").textContent = JSON.stringify([...Array(frames.length).keys()]
    .map(k => {
      const page = frames[k].document, style = frames[k].getComputedStyle;
      const all = selector => [...page.querySelectorAll(selector)];
      const widths = table => [...table.querySelectorAll(".bar i")].map(bar => bar.offsetWidth);
      all("details").forEach(each => each.open = true);
      return {
        overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
        scripts: page.scripts.length,
        drawn: all("img").map(image => image.naturalWidth > 0),
        filters: all("img").map(image => style(image).filter),
        bars: all("table:has(.bar)").map(table => Math.max(...widths(table))),
        colours: [style(page.body).backgroundColor, style(page.body).color],
        text: page.body.innerText};
    }));
}</script>"""


def in_a_browser(views, folder, dark):
    """What Chromium makes of each (source, width)."""
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if browser is None:
        pytest.skip("Chromium is not on PATH")
    frames = "".join(
        f'<iframe width={width} height=700 frameborder=0 srcdoc="{html.escape(source)}"></iframe>'
        for source, width in views
    )
    (folder / "frames.html").write_text(MEASURE % frames, "utf-8")
    command = [browser, "--headless", "--no-first-run", f"--user-data-dir={folder / 'profile'}"]
    unwanted = ["gpu", "quic", "background-networking", "component-update", "sync"]
    command += [f"--disable-{feature}" for feature in unwanted]
    command.append(f"--blink-settings=preferredColorScheme={0 if dark else 1}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        command.append("--no-sandbox")
    command += ["--dump-dom", (folder / "frames.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, timeout=120).stdout.decode()
    return json.loads(html.unescape(re.findall("<output>(.*?)</output>", dom)[-1]))


@pytest.mark.parametrize("dark", [False, True])
def test_in_a_browser(hostile, smooth, dark, tmp_path):
    sources = [page_of(each, tmp_path).source for each in (hostile, smooth)]
    views = [(source, width) for source in sources for width in (360, 1200)]
    notebooks = [(each._repr_html_(), 360) for each in (hostile, smooth)]
    seen = in_a_browser(views + notebooks, tmp_path, dark)
    assert [(view["overflow"], view["scripts"]) for view in seen] == [(0, 0)] * 6
    for view in (seen[0], seen[1], seen[4]):
        assert all(name[:50] in view["text"] for name in NAMES)
    for view in seen[:4]:
        assert len(view["drawn"]) >= 4
        assert all(view["drawn"])
        assert len(view["bars"]) >= 2
        assert min(view["bars"]) >= 30
        ground, ink = (int(re.findall(r"\d+", colour)[0]) for colour in view["colours"])
        assert (ink - ground if dark else ground - ink) > 180
        assert all(("invert" in each) == dark for each in view["filters"])
