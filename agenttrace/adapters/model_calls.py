"""What all adapters do about a call to a model: which errors to retry, and what it cost."""

from contextlib import suppress

MODEL_RETRIES = 8  # with the usual backoff, some minutes of a provider's outage
_PASSING_STATUSES = {408, 409, 425, 429}
_PASSING_NAMES = ("Connect", "Timeout", "RemoteProtocol", "ReadError", "Incomplete", "Overloaded")
MAX_CAUSES = 5


def is_passing(error: BaseException | None) -> bool:
    """A throttle, a fault of the provider or a lost connection. Not a wrong key or request."""
    for _ in range(MAX_CAUSES):
        status = getattr(error, "status_code", None)
        if isinstance(status, int):
            return status in _PASSING_STATUSES or status >= 500
        kinds = " ".join(kind.__name__ for kind in type(error).__mro__)
        if any(name in kinds for name in _PASSING_NAMES):
            return True
        error = error and (error.__cause__ or error.__context__)
    return False


def price_of(model: str | None, input_tokens: int, output_tokens: int, cached: int = 0) -> float:
    """In US dollars, from the list that genai-prices carries. 0 for a model that is not in it."""
    import genai_prices

    usage = genai_prices.Usage(
        input_tokens=input_tokens, output_tokens=output_tokens, cache_read_tokens=cached
    )
    with suppress(LookupError):
        return float(genai_prices.calc_price(usage, model or "").total_price)
    return 0
