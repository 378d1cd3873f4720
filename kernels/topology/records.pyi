import numpy as np

TERRAIN: np.dtype[np.void]
TALLY: np.dtype[np.void]
QUERY: np.dtype[np.void]
CHUNK_SIZE: int
TASKS: tuple[int, int, int, int]
ANSWERS: tuple[int, int]
