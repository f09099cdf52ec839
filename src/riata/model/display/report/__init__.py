"""A model as HTML: the one-page report, and the short view that a notebook shows."""

from riata.model.display.report.page import notebook_html, write_report

__all__ = ["notebook_html", "write_report"]
