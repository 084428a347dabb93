// How each type of node is drawn.

import { Icon } from "../icons.js";
import { html } from "../ui.js";

const ICONS = {
  start: "play",
  end: "flag",
  answer: "answer",
  llm: "model",
  agent: "model",
  proxy: "model",
  "parameter-extractor": "model",
  "question-classifier": "branch",
  "if-else": "branch",
  "knowledge-retrieval": "book",
  "document-extractor": "file",
  "template-transform": "file",
  code: "code",
  "http-request": "globe",
  tool: "globe",
  iteration: "repeat",
  loop: "repeat",
  "iteration-start": "play",
  "loop-start": "play",
  "loop-end": "flag",
  "human-input": "person",
};

/** Where a container's body begins. It does no work. */
export const isMarker = (type) => type === "iteration-start" || type === "loop-start";

export function NodeIcon({ type }) {
  const name = ICONS[type] ?? "variable";
  return html`<span class="node-icon" data-kind=${name}><${Icon} name=${name} /></span>`;
}
