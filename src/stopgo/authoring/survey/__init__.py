"""Reads a company's files, mail and chat, and proposes the declarations that describe them."""

from stopgo.authoring.survey.rendering import records_toml, survey_toml
from stopgo.authoring.survey.surveying import survey
from stopgo.authoring.survey.values import FoundContract, FoundRecord, Marker, Survey, Unread

__all__ = ["FoundContract", "FoundRecord", "Marker", "Survey", "Unread", "records_toml", "survey", "survey_toml"]
