import base64
import html
import json
import os
import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib
import numpy as np
import polars as pl
import pytest

import riata
from riata.model.display.report import tables
from riata.support.text import figure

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


def test_a_curve_over_dates_says_where_its_days_start(tmp_path):
    days = pl.int_range(19_000, 19_090, eager=True)
    frame = table().select(when=days.cast(pl.Date), y=pl.col("y") + days)
    assert "from 1 January 1970" in page_of(riata.fit(frame, "y", folds=3), tmp_path).text


def test_the_page_stands_alone(model, tmp_path):
    page = page_of(model, tmp_path)
    assert not {"script", "link", "a", "iframe"} & {tag for tag, _ in page.tags}
    assert not re.search(r"url\(|@import|https?:", page.source)
    assert len(page.all("img")) == 4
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


MEASURE = """<iframe width=360 height=700 style="border:0" srcdoc="%s"></iframe><output></output>
<script>onload = () => {
  const page = frames[0].document;
  page.querySelectorAll("details").forEach(each => each.open = true);
  document.querySelector("output").textContent = JSON.stringify({
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    scripts: page.scripts.length,
    drawn: [...page.images].map(image => image.naturalWidth > 0),
    text: page.body.innerText});
}</script>"""


@pytest.mark.parametrize("view", ["report", "notebook"])
def test_in_a_browser_at_phone_width(hostile, view, tmp_path):
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if browser is None:
        pytest.skip("Chromium is not on PATH")
    source = page_of(hostile, tmp_path).source if view == "report" else hostile._repr_html_()
    frame = tmp_path / "frame.html"
    frame.write_text('<meta charset="utf-8">' + MEASURE % html.escape(source), "utf-8")
    command = [browser, "--headless", "--no-first-run", f"--user-data-dir={tmp_path / 'profile'}"]
    unwanted = ["gpu", "quic", "background-networking", "component-update", "sync"]
    command += [f"--disable-{feature}" for feature in unwanted]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        command.append("--no-sandbox")
    run = subprocess.run([*command, "--dump-dom", frame.as_uri()], capture_output=True, timeout=120)
    seen = json.loads(html.unescape(re.findall("<output>(.*?)</output>", run.stdout.decode())[-1]))
    assert seen["overflow"] == 0
    assert seen["scripts"] == 0
    assert all(seen["drawn"])
    assert len(seen["drawn"]) >= (4 if view == "report" else 0)
    assert all(name[:50] in seen["text"] for name in NAMES)
