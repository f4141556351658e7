def calc(prices: list[int]) -> int:
    return sum(prices)
