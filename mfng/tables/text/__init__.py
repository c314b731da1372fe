"""Delimited text and sheets, as people and spreadsheets save it."""
