"""Builds the answer of `berth capacity`, with its reasons and notes."""
