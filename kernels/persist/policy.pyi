from collections.abc import Mapping

from shunter._kernels.persist.policy_records import SavedPolicy
from shunter._kernels.policy.tracker import Tracker
from shunter._kernels.quota.tree import QuotaNode
from shunter._kernels.state.queues import Queue

def save_policy(tracker: Tracker, queues: list[Queue], cohorts: dict[str, QuotaNode]) -> SavedPolicy: ...
def restore_policy(
    tracker: Tracker, record: SavedPolicy, queues: Mapping[str, Queue], cohorts: dict[str, QuotaNode]
) -> None: ...
