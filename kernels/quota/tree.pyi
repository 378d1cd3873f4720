class QuotaTree:
    def refresh(self) -> int: ...

class QuotaNode:
    name: str
    parent: QuotaNode | None
    members: set[QuotaNode]
    limits: dict[tuple[str, str], tuple[int, int | None, int | None]]
    is_queue: bool
    weight: float
    share: float
    def __init__(self, tree: QuotaTree, name: str) -> None: ...
    def set_quota(
        self, parent: QuotaNode | None, limits: dict[tuple[str, str], tuple[int, int | None, int | None]], weight: float
    ) -> None: ...
    def outdate_progress(self) -> None: ...
    def balances(self) -> dict[tuple[str, str], tuple[int, int]]: ...
