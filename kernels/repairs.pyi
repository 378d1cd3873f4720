from shunter._kernels.admissions import Decisions
from shunter._kernels.ledger import Ledger

def fail_host(ledger: Ledger, host: str) -> Decisions: ...
