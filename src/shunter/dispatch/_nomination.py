"""Which clusters a waiting workload is offered to next."""

from dataclasses import dataclass, field

from shunter.dispatch._offers import Offer


@dataclass(slots=True)
class Nominator:
    """Hands out clusters in rounds of `step`. It only ever adds copies, so it can't race with an eviction."""

    clusters: tuple[str, ...]  # in order of preference
    step: float  # infinite for all-at-once, whose one round never fills
    inactive: set[str] = field(default_factory=set)  # listed or not

    def open_round(self, offer: Offer) -> None:
        offer.free_slots = self.step

    def nominate(self, offer: Offer) -> list[str]:
        """Fill the offer's free slots with eligible clusters, and return those. O(clusters)."""
        nominated = []
        for cluster in self.clusters:
            if not offer.free_slots:
                break
            if cluster in self.inactive or cluster in offer.copies:
                continue
            if offer.allowed is None or cluster in offer.allowed:
                offer.free_slots -= 1
                nominated.append(cluster)
        return nominated
