"""The size limits above which input is refused. Objects365, the largest common data set, is far below all of them."""

FILE_BYTES = 16 * 2**30
"""One file, after unpacking."""

SHARD_BYTES_AT_ONCE = 2**30
"""Larger input is not refused. Instead, `evaluate` matches each shard as it reads it, and checks a sample of the
images.
"""

UNPACK_RATIO = 200
"""Unpacked over packed size, once past `UNPACK_FREELY_BYTES`. Real results pack about 5 to 1."""

UNPACK_FREELY_BYTES = 64 * 2**20

PICKLE_DEPTH = 32
"""Lists and dicts inside one another."""
PICKLE_GROWTH = 4
"""A pickle can refer to one value many times. Written out, it may hold this many values per byte of the file."""
PICKLE_VALUES_FREELY = 2**20

MARKUP_DEPTH = 64
"""Levels of XML elements, or of YAML lists and mappings."""
YAML_BYTES = 4 * 2**20
YAML_VALUES = 1_000_000
"""Values in one YAML file, with every alias written out."""
CONFIG_CHARACTERS = 1_000_000
"""The configuration that a training log prints as Python."""

CLASSES = 1_000_000
"""Class numbers stay below this."""

FRAMES = 1_000_000
"""The highest frame number of a sequence."""

MASK_PIXELS = 500_000_000
"""One mask. Every run then fits in the 30 bits that pycocotools' C code reads safely."""

POLYGON_OUTLINE_PIXELS = 5_000_000
"""The outline of one object's polygons, which pycocotools traces in memory at five points a pixel."""

COORDINATE = 1e8
"""The distance of any coordinate from the origin, in pixels."""

CANDIDATE_PAIRS = 200_000_000
"""Pairs of a detection and an object that overlap enough to match, in the whole data set."""

CANDIDATE_PAIRS_PER_ROW = 100
"""The same, per detection and object, once past `CANDIDATE_PAIRS_FREELY`."""

CANDIDATE_PAIRS_FREELY = 2_000_000
