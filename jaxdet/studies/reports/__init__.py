"""From a comparison to tables, figures and a page."""

from jaxdet.studies.reports.report import PAGE, Report, compare

__all__ = ["PAGE", "Report", "compare"]
