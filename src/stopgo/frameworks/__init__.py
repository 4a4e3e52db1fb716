"""Adapters for agent frameworks. Each public module imports its own framework, and no other."""

from stopgo.core.errors import StopgoError
from stopgo.report.values import Report

__all__ = ["ReportFailed"]


class ReportFailed(StopgoError):
    """The agent finished with an open duty or a false claim, or its report could not be checked."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report

    def __str__(self) -> str:
        return self.report.message
