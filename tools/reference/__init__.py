"""The pages of the manual that `make generate` writes from the code. Each module's `page` returns the text."""


def written_from(source):
    return f"<!-- Written by `make generate` from {source}. -->"
