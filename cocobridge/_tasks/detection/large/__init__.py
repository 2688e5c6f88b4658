"""Score shards that are too large for one process. The worker that reads a shard also matches it."""
