"""Score shards that are too large for one process: whoever reads a shard also matches it."""
