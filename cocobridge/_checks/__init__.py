"""The checks that detection and the other tasks share. They see arrays, and know neither files nor options."""
