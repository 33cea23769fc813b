"""The offline door to the rules: manifest files with line numbers in, reports out.

`berth check` starts in a few tens of milliseconds, so modules here import what is slow only where it is needed.
"""
