"""Reads what `--cluster` names: snapshots, kubectl's output and support bundles, as files, folders or archives.

`members` lists the files, `contents` decodes each, and `relevance` says whether berth needs one that is damaged.
`bundles` knows the layouts of the tools that collect bundles. `dump` merges it all into one Cluster.
"""
