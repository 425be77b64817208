// Draws the directed graph in data-graph. Sizes come from character counts, not from measuring,
// so the same data gives the same picture whichever fonts have loaded.
import dagre from "../lib/dagre/dagre.esm.js";
import { html, keepDrawn, svg } from "./dom.js";

const longestText = 32;
// Layout time grows faster than the graph. Past this, the list of edges stands in for the picture.
const largestGraph = 600;
const smallestScale = 0.8;

function clip(text) {
  const letters = [...text];
  return letters.length > longestText ? `${letters.slice(0, longestText - 1).join("")}…` : text;
}

const textWidth = (text, perLetter) => [...clip(text)].reduce((sum, c) => sum + (c > "\u2e7f" ? 12 : perLetter), 0);

function layOut({ nodes, edges }, rankdir) {
  const graph = new dagre.graphlib.Graph({ multigraph: true });
  graph.setGraph({ rankdir, nodesep: 28, edgesep: 22, ranksep: 44, marginx: 12, marginy: 12 });
  // Ids come from users; the library gets our own, which cannot collide with an object's properties.
  const names = new Map(nodes.map((node, i) => [node.id, `n${i}`]));
  for (const node of nodes) {
    const width = 28 + Math.max(36, textWidth(node.label, 7.2), textWidth(node.detail, 6));
    graph.setNode(names.get(node.id), { node, width, height: node.detail ? 48 : 32 });
  }
  edges.forEach((edge, i) => {
    if (!names.has(edge.from) || !names.has(edge.to)) return;
    const text = [clip(edge.label), edge.count > 1 ? `×${edge.count}` : ""].join(" ").trim();
    const size = text || edge.from === edge.to ? { width: [...text].length * 6.2 + 10, height: 18, labelpos: "c" } : {};
    graph.setEdge(names.get(edge.from), names.get(edge.to), { edge, text, ...size }, `e${i}`);
  });
  dagre.layout(graph);
  for (const id of graph.edges().filter(({ v, w }) => v === w)) {
    graph.edge(id).points = loop(graph.node(id.v), graph.edge(id), rankdir);
  }
  return graph;
}

/** dagre keeps room for the label of an edge from a node to itself, but its points miss the node. */
function loop(node, label, rankdir) {
  const half = rankdir === "LR" ? Math.min(node.width / 2 - 14, label.width / 2 + 16) : node.height / 2 - 6;
  const points =
    rankdir === "LR"
      ? (side) => [{ x: node.x + side, y: node.y + node.height / 2 }, { x: node.x + side, y: label.y }]
      : (side) => [{ x: node.x + node.width / 2, y: node.y + side }, { x: label.x, y: node.y + side }];
  return [...points(-half), ...points(half).reverse()];
}

const box = ({ x, y, width, height }, rx) => svg("rect", { x: x - width / 2, y: y - height / 2, width, height, rx });

function drawNode(placed) {
  const { node, x, y } = placed;
  return svg(
    node.url ? "a" : "g",
    { class: "node", "data-tone": node.tone, ...(node.url && { href: node.url }) },
    svg("title", {}, [node.label, node.detail].filter(Boolean).join(": ")),
    box(placed, node.round ? placed.height / 2 : 7),
    svg("text", { class: "label", x, y: node.detail ? y - 8 : y }, clip(node.label)),
    svg("text", { class: "detail", x, y: y + 9 }, clip(node.detail)),
  );
}

/** A path through the points with each corner rounded. */
function curve(points) {
  const at = (p) => `${p.x},${p.y}`;
  const between = (a, b) => at({ x: (a.x + b.x) / 2, y: (a.y + b.y) / 2 });
  const corners = points.slice(1, -1).map((p, i) => `L${between(points[i], p)}Q${at(p)} ${between(p, points[i + 2])}`);
  return `M${at(points[0])}${corners.join("")}L${at(points.at(-1))}`;
}

function drawEdge(placed) {
  const { edge, text, points, x, y } = placed;
  const [before, tip] = points.slice(-2);
  const angle = Math.atan2(tip.y - before.y, tip.x - before.x);
  // The line stops short, so that a thick one does not blunt its arrowhead.
  const end = { x: tip.x - 6 * Math.cos(angle), y: tip.y - 6 * Math.sin(angle) };
  const thickness = Math.min(3, 1.25 + Math.log2(Math.max(1, edge.count)) / 3);
  return svg(
    "g",
    { class: "edge", "data-tone": edge.tone, "aria-hidden": "true" },
    svg("title", {}, edge.label),
    svg("path", { class: "line", d: curve([...points.slice(0, -1), end]), "stroke-width": thickness }),
    svg("path", { class: "head", d: "M0,0L-8,-4L-8,4Z", transform: `translate(${tip.x},${tip.y}) rotate(${(angle * 180) / Math.PI})` }),
    ...(text ? [box(placed, 5), svg("text", { x, y }, text)] : []),
  );
}

keepDrawn("data-graph", (element, data) => {
  if (data.nodes.length === 0) return element.replaceChildren();
  if (data.nodes.length + data.edges.length > largestGraph) {
    return element.replaceChildren(html("p", { class: "muted" }, "This graph is too large to draw. Its edges are listed below."));
  }
  const room = element.offsetWidth;
  let graph = layOut(data, "LR");
  if (graph.graph().width * smallestScale > room) graph = layOut(data, "TB");
  const { width, height } = graph.graph();
  const scale = Math.max(smallestScale, Math.min(1, room / width));
  const focused = [...element.querySelectorAll("a")].indexOf(document.activeElement);
  element.replaceChildren(
    svg(
      "svg",
      { viewBox: `0 0 ${width} ${height}`, width: Math.floor(width * scale), height: Math.floor(height * scale) },
      ...graph.edges().map((edge) => drawEdge(graph.edge(edge))),
      ...graph.nodes().map((node) => drawNode(graph.node(node))),
    ),
  );
  element.querySelectorAll("a")[focused]?.focus({ preventScroll: true });
});
