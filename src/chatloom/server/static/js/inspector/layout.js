// Places a graph's nodes: where their author put them, or else in columns by depth.

import { largest } from "../format.js";
import { isMarker } from "./node-types.js";

// Dify's nodes are about 240 wide and 90 high, and ours are smaller by about these factors.
const SCALE = { x: 0.6, y: 0.55 };
const NODE = { width: 146, height: 36 };
const MARKER = { width: 28, height: 36 };
const GAP = { x: 36, y: 16 };
const PADDING = 14;

/** The size of the whole, and a box for each node by its id. Containers come before what they hold. */
export function layOut({ nodes, edges }) {
  const children = Map.groupBy(nodes, (node) => node.parent);
  const sources = Map.groupBy(edges, (edge) => edge.target);

  function arrange(parent) {
    const boxes = (children.get(parent) ?? []).map((node) => {
      if (!children.has(node.id)) return { node, ...(isMarker(node.type) ? MARKER : NODE) };
      const { inner, width, height } = arrange(node.id);
      return { node, inner, width: Math.max(width, NODE.width), height: height + NODE.height - PADDING };
    });
    const drawn = new Set(boxes.map((box) => box.node.position?.join()));
    if (drawn.size === boxes.length && !drawn.has(undefined)) asDrawn(boxes);
    else inColumns(boxes, sources);
    const width = largest(boxes, (box) => box.x + box.width) + 2 * PADDING;
    return { inner: boxes, width, height: largest(boxes, (box) => box.y + box.height) + 2 * PADDING };
  }

  const placed = new Map();
  function place(boxes, left, top) {
    for (const box of boxes) {
      const [x, y] = [left + box.x, top + box.y];
      placed.set(box.node.id, { ...box, x, y, middle: y + NODE.height / 2 });
      if (box.inner) place(box.inner, x + PADDING, y + NODE.height);
    }
  }
  const { inner, width, height } = arrange(null);
  place(inner, PADDING, PADDING);
  return { boxes: placed, width, height };
}

function asDrawn(boxes) {
  const least = (axis) => Math.min(...boxes.map((box) => box.node.position[axis]));
  const [left, top] = [least(0), least(1)];
  for (const box of boxes) {
    box.x = (box.node.position[0] - left) * SCALE.x;
    box.y = (box.node.position[1] - top) * SCALE.y;
  }
}

/** The server lists each node after all that lead to it. */
function inColumns(boxes, sources) {
  const depths = new Map();
  for (const { node } of boxes) {
    depths.set(
      node.id,
      largest(sources.get(node.id) ?? [], (edge) => (depths.get(edge.source) ?? -1) + 1),
    );
  }
  let x = 0;
  for (const column of Object.values(Object.groupBy(boxes, (box) => depths.get(box.node.id)))) {
    let y = 0;
    for (const box of column) {
      Object.assign(box, { x, y });
      y += box.height + GAP.y;
    }
    x += largest(column, (box) => box.width) + GAP.x;
  }
}
