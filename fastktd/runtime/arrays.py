"""Names for the kinds of array that pass between the layers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Bools = NDArray[np.bool_]
Indices = NDArray[np.int64]
Shape = tuple[int, ...]
Box = tuple[slice, ...]
