"""Bar charts as SVG, one panel for each measure."""

PANELS_IN_A_ROW = 3
PANEL_WIDTH, LABEL_WIDTH, LONGEST_BAR, LINE = 300, 105, 140, 22
OURS, PEER = "#1f6feb", "#afb8c1"


def panel(title: str, figures: dict[str, float]) -> str:
    shapes = [f'<text x="10" y="{LINE}" font-weight="bold">{title}</text>']
    for line, (tool, figure) in enumerate(figures.items(), 2):
        y, length = line * LINE, round(LONGEST_BAR * figure / max(figures.values()))
        color = OURS if tool.startswith("rewriter") else PEER
        shapes += [
            f'<text x="10" y="{y}">{tool}</text>',
            f'<rect x="{LABEL_WIDTH}" y="{y - 12}" width="{length}" height="15" fill="{color}"/>',
            f'<text x="{LABEL_WIDTH + length + 5}" y="{y}">{figure:.2f}</text>',
        ]
    return "\n".join(shapes)


def chart(panels: dict[str, dict[str, float]]) -> str:
    height = LINE * (2 + max(map(len, panels.values())))
    groups = []
    for index, (title, figures) in enumerate(panels.items()):
        row, column = divmod(index, PANELS_IN_A_ROW)
        corner = f"{column * PANEL_WIDTH} {row * height}"
        groups.append(f'<g transform="translate({corner})">\n{panel(title, figures)}\n</g>\n')
    size = f'width="{min(len(panels), PANELS_IN_A_ROW) * PANEL_WIDTH}" height="{(row + 1) * height}"'
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">\n'
        f'<rect {size} fill="white"/>\n{"".join(groups)}</svg>\n'
    )
