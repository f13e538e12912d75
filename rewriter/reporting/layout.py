"""Places a sketch's boxes in rows, with the data flowing down."""

from __future__ import annotations

import itertools
from typing import NamedTuple

import networkx as nx

from .sketches import Box, Sketch

BOX_WIDTH, BOX_HEIGHT = 150, 36
COLUMN, ROW = BOX_WIDTH + 12, BOX_HEIGHT + 20


class Picture(NamedTuple):
    width: float
    height: float
    boxes: list[tuple[float, float, Box]]  # by their centres
    paths: list[str]  # in SVG's syntax


def lay_out(sketch: Sketch) -> Picture:
    graph = nx.DiGraph()
    graph.add_nodes_from(range(len(sketch.boxes)))
    graph.add_edges_from((user, operand) for operand, user in sketch.edges)
    depth = {box: row for row, boxes in enumerate(nx.topological_generations(graph)) for box in boxes}
    results = [box for box in graph if not depth[box]]
    # An edge gets a place of its own in each row that it passes, so that it runs between the boxes.
    routes, routed = [], nx.DiGraph()
    routed.add_edges_from(("end", box) for box in results)
    for user, operand in graph.edges:
        stops = {(user, operand, row): row for row in range(depth[user] + 1, depth[operand])}
        depth |= stops
        routes.append([user, *stops, operand])
        nx.add_path(routed, routes[-1])
    rows: dict[int, list[object]] = {row: [] for row in range(max(depth.values()) + 1)}
    for item in itertools.islice(nx.dfs_preorder_nodes(routed, "end"), 1, None):  # which has few crossings
        rows[depth[item]].append(item)
    routed.remove_node("end")
    across = {item: x for item, (x, _) in nx.multipartite_layout(routed, rows, align="horizontal").items()}
    widest = max(map(len, rows.values()))
    scale = (widest - 1) * COLUMN / ((max(across.values()) - min(across.values())) or 1)
    width, height = widest * COLUMN, len(rows) * ROW
    at = {
        item: (round(width / 2 + x * scale), height - (depth[item] + 0.5) * ROW) for item, x in across.items()
    }
    boxes = [(*at[index], box) for index, box in enumerate(sketch.boxes)]
    return Picture(width, height, boxes, [_path([at[item] for item in reversed(route)]) for route in routes])


def _path(centres: list[tuple[int, float]]) -> str:
    """From the bottom of each place to the top of the next, and straight through those in between."""
    parts = []
    for (x, y), (next_x, next_y) in itertools.pairwise(centres):
        middle = (y + next_y) / 2
        parts.append(
            f"{x} {y + BOX_HEIGHT / 2} C{x} {middle} {next_x} {middle} {next_x} {next_y - BOX_HEIGHT / 2}"
        )
    return "M" + " L".join(parts)
