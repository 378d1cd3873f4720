class Cycle:
    attempts_made: int
