"""The sections that describe segments, whether they were just fitted or came from a model."""

from meterlens.analyses.segments.result import Assignment
from meterlens.report.page import Section
from meterlens.report.segments.days import days_sections
from meterlens.report.segments.load import peak_section, size_section
from meterlens.report.segments.members import attributes_section, between_section
from meterlens.report.segments.shapes import cards_section, defining_hours_section
from meterlens.report.segments.wording import Words


def describing_sections(result: Assignment, words: Words) -> list[Section]:
    return [
        cards_section(result, words),
        defining_hours_section(result, words),
        *days_sections(result, words),
        peak_section(result, words),
        size_section(result, words),
        attributes_section(result, words),
        between_section(result, words),
    ]
