"""Filling the templates. Every value is escaped, and no user's text is ever read as a template."""

from functools import cache, partial

import jinja2

from riata.model.display import wording
from riata.model.display.report import tables
from riata.model.schema.record import Record
from riata.plots.column_effects import multiplies
from riata.support.files import PathName, atomic_write
from riata.support.terminal import printable
from riata.support.text import counted, figure

_PAGE_TERMS, _NOTEBOOK_TERMS = 200, 10


def write_report(record: Record, path: PathName) -> None:
    """Write one HTML page that needs no script and no other file."""
    from riata.model.display.report.charts import draw_charts

    terms, curve = tables.terms(record, _PAGE_TERMS), record.diagnostics.curve
    page = _render(
        "report.html",
        record,
        terms,
        confusion=tables.confusion(record),
        columns=tables.columns(record),
        curve_column=curve and tables.dated_column(record, curve)[0],
        charts=draw_charts(record, [term.name for term in terms.rows]),
    )
    with atomic_write(path) as file:
        file.write(page.encode())


def notebook_html(record: Record) -> str:
    """A fragment styled only inline, in the colours of whatever surrounds it."""
    return _render("notebook.html", record, tables.terms(record, _NOTEBOOK_TERMS))


def _render(template: str, record: Record, terms: tables.Terms, **parts: object) -> str:
    fields = {name: getattr(record, name) for name in record.__struct_fields__}
    shared = {
        "terms": terms,
        "ranked": tables.effects(record),
        "effects_lead": wording.ranks_effects(record),
        "factors": multiplies(record.target),
        "short": tables.short_names(record, terms),
        "scores": list(
            filter(
                None,
                [
                    wording.hit_rate(record),
                    *wording.scores(record),
                    wording.misses(record),
                    *wording.decisions(record),
                ],
            )
        ),
        "method": wording.method(record),
        "baseline": record.target.baseline,
        "error_name": wording.error_name(record.target),
        "shown_error": partial(wording.error_figure, record.target),
    }
    return _environment().get_template(template).render(fields | shared | parts)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("riata.model.display.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(figure=figure, counted=counted, thousands="{:,}".format)
    return environment


def _visible(value: object) -> object:
    """Escaping leaves control characters, some of which would reverse the text around them."""
    return printable(value) if isinstance(value, str) and not hasattr(value, "__html__") else value
