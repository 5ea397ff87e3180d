"""Python as a stage of a millrace pipeline: named streams of Apache Arrow's record batches."""

from ._native import Error
from ._reader import Reader
from ._writer import Writer

Error.__module__ = __name__

__all__ = ["Error", "Reader", "Writer"]
