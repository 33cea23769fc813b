"""Ask a cloud where a disk is. A file per cloud holds its SDK; `lookup` holds the one deadline and the one cache."""
