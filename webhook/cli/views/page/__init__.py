"""The page of `--format html`: one file that holds page.html, the styles, the scripts and a report as JSON.

The scripts know nothing of drains, outages or capacity. They draw what `parts.py` describes. All of the users' text is
in the JSON, and the scripts only ever make text nodes of it.
"""
