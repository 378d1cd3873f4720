class Refiner: ...

class VictimSearch:
    refiner: Refiner | None
    clearing: Refiner | None
    patience: Refiner | None
    def __init__(self, rules: dict[str, bool]) -> None: ...
