"""The parts of a Policy: who goes first, who gets a reservation, and who is evicted."""
