// What an app said: its reasoning, its Markdown, and the sources that it cites.

import { Icon } from "./icons.js";
import { t } from "./language.js";
import { Markdown } from "./markdown.js";
import { html, useState } from "./ui.js";
import { Dialog, Facts } from "./widgets.js";

const REASONING = /^\s*<think>([^]*?)(?:<\/think>|$)/;

export function Answer({ text, citations = [], listSources = true, foldSources = false }) {
  const [opened, setOpened] = useState(null);
  const [tagged = "", reasoning] = text.match(REASONING) ?? [];
  const cite = (position) => {
    const source = citations.find((citation) => citation.position === position);
    if (source && !("document_name" in source)) return ""; // sources are turned off, so their marks go too
    return (
      source &&
      html`<button class="cite" title=${source.document_name} onClick=${() => setOpened(source)}>
        ${position}
      </button>`
    );
  };
  const chip = (source) => html`
    <button class="chip" onClick=${() => setOpened(source)}>
      <b>${source.position}</b><span>${source.document_name}</span>
      ${source.carried && html`<small class="carried-note"><${Icon} name="repeat" />${t("carried")}</small>`}
    </button>
  `;
  const chips = html`<div class="chips" role="group" aria-label=${t("Sources")}>${citations.map(chip)}</div>`;
  return html`
    ${
      reasoning &&
      html`<details class="reasoning">
        <summary>${t("Reasoning")}</summary>
        <${Markdown} text=${reasoning} />
      </details>`
    }
    <${Markdown} text=${text.slice(tagged.length)} cite=${cite} />
    ${
      listSources &&
      citations.some((source) => "document_name" in source) &&
      (foldSources
        ? html`<details class="sources">
            <summary>${t("{n} source|{n} sources", { n: citations.length })}</summary>
            ${chips}
          </details>`
        : chips)
    }
    ${opened && html`<${Source} source=${opened} onClose=${() => setOpened(null)} />`}
  `;
}

const Source = ({ source, onClose }) => html`
  <${Dialog} title="[${source.position}] ${source.document_name}" onClose=${onClose}>
    ${
      "score" in source &&
      html`<${Facts}
        items=${[
          source.dataset_name,
          source.carried
            ? t("Carried from an earlier turn")
            : source.score > 0 && t("Score {score}", { score: source.score.toFixed(2) }),
          t("As the model saw it"),
        ]}
      />`
    }
    <${Markdown} text=${source.content ?? ""} />
  <//>
`;
