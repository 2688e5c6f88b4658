from cocobridge._core.arrays import Ints

def radix_sort(values: Ints, lowest: int, bits: int, /) -> None:
    """Sort in place by so many bits from the `lowest` on. Values that are equal in those keep their order."""
