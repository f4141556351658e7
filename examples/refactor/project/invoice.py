def calc(net: int, tax_percent: int) -> int:
    return net + net * tax_percent // 100
