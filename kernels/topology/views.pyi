import numpy as np

TREE_VIEW: np.dtype[np.void]
FIT_VIEW: np.dtype[np.void]
QUERY: np.dtype[np.void]
PACK_VIEW: np.dtype[np.void]
CHUNK_SIZE: int
TASKS: tuple[int, int, int, int, int]
ANSWERS: tuple[int, int]
