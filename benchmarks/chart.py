"""Groups of bars on one scale, as SVG."""

from html import escape

WIDTH, LEFT, RIGHT, ROW = 640, 110, 60, 18


def bar_chart(title: str, groups: dict[str, dict[str, float]], ours: str) -> str:
    scale = (WIDTH - LEFT - RIGHT) / max(max(bars.values()) for bars in groups.values())
    parts, y = [_text(16, 26, title, 'font-size="16" font-weight="bold"')], 30
    for heading, bars in groups.items():
        parts.append(_text(16, y := y + ROW + 12, heading, 'font-weight="bold"'))
        for name, value in bars.items():
            y += ROW
            width, colour = round(value * scale), "#1f6feb" if name == ours else "#afb8c1"
            parts += [
                _text(LEFT - 8, y, name, 'text-anchor="end"'),
                f'<rect x="{LEFT}" y="{y - 11}" width="{width}" height="13" fill="{colour}"/>',
                _text(LEFT + width + 6, y, f"{value:,.0f}"),
            ]
    size = f'width="{WIDTH}" height="{y + ROW}"'
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    )
    return "\n".join([head, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])


def _text(x: int, y: int, text: str, style: str = "") -> str:
    return f'<text x="{x}" y="{y}" {style}>{escape(text)}</text>'
