"""Files and live objects in, columns out; and the writers that go the other way."""
