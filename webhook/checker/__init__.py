"""Runs the rules on manifest files, and writes reports that point at lines.

`berth check` starts in a few tens of milliseconds, so modules here import what is slow only where it is needed.
"""
