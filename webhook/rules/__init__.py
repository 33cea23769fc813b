"""Holds the rules. A rule yields problems, and knows nothing of modes, HTTP or files.

Each rule stands with its check in a file of `checks/`. `rule` defines the sorts of check, and `catalog` finds them all.
"""
