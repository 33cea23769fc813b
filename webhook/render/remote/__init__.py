"""Charts, bases and files that lie outside the repository: their addresses, and the cache that holds them."""

CACHE_LAYOUT = "fetched-v1"  # the folder of the entries, under --cache-dir
