from shunter._kernels.cycle.heads import HeadOrder

class Tournament(HeadOrder):
    def __init__(self, rules: dict[str, bool]) -> None: ...
