"""The run viewer: one HTML file that needs no network. docs/report.md describes it."""

from jaxplay.report.page import write_report
