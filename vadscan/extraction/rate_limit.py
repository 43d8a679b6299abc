"""Rate limiting of model inference by footage time."""

from typing import NamedTuple


class RateLimit(NamedTuple):
    capacity: float  # in tokens
    tokens_per_s: float  # per second of footage


class TokenBucket:
    """A token bucket clocked by footage time: brief activity gets a burst, sustained activity a steady rate."""

    def __init__(self, limit: RateLimit) -> None:
        self._capacity = self._token_count = limit.capacity
        self._tokens_per_s, self._time_s = limit.tokens_per_s, 0.0

    def refill_tokens(self, time_s: float) -> float:
        """Add the tokens accrued up to `time_s`, and return the token count."""
        self._token_count = min(
            self._capacity, self._token_count + self._tokens_per_s * max(0.0, time_s - self._time_s)
        )
        self._time_s = max(self._time_s, time_s)
        return self._token_count

    def try_acquire(self, time_s: float, reserve_fraction: float = 0.0) -> bool:
        """Take one token, unless that would leave less than `reserve_fraction` of the capacity.

        The reserve is for requests of higher priority.
        """
        is_allowed = self.refill_tokens(time_s) >= 1 + reserve_fraction * self._capacity
        self._token_count -= is_allowed
        return is_allowed
