// Markdown as elements. The lexer's tokens are mapped one by one, so HTML in the text stays text.

import { Lexer } from "../vendor/marked/marked.js";
import { Icon } from "./icons.js";
import { t } from "./language.js";
import { h, html, useMemo } from "./ui.js";
import { Copy } from "./widgets.js";

const PLAIN_ELEMENTS = { paragraph: "p", strong: "strong", em: "em", del: "del", blockquote: "blockquote" };
const OWN_FILES = new URL("../../files/", import.meta.url);
const SIGNED_FILE = /\/files\/([\da-f-]{36}\?expires=\d+&sign=\w+)$/;
const MAX_CHARACTERS = 200_000;

// Markdown's rules assume spaces between words. Chinese has none, so these patterns are tried first.
const BOLD = /^\*\*(?=[^\s*])([^*\n]*[^\s*])\*\*(?!\*)/;
const CHINESE = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\u3000-\u303f\uff00-\uffef“”]/u;
const ADDRESS = /^https?:\/\/[^\s<\u3000-\u303f\uff00-\uffef“”]+(?=[\u3000-\u303f\uff00-\uffef“”])/;

function chineseInlineToken(rest) {
  const [bold, inner] = rest.match(BOLD) ?? [];
  if (bold && CHINESE.test(rest.slice(0, bold.length + 1)))
    return { type: "strong", raw: bold, tokens: this.lexer.inlineTokens(inner) }; // **容量：**1.7 升
  const [href] = (!this.lexer.state.inLink && rest.match(ADDRESS)) || [];
  if (href) return { type: "link", raw: href, href, tokens: [{ type: "escape", text: href }] };
  if (/^~(?!~)/.test(rest)) return { type: "escape", raw: "~", text: "~" }; // 100~200 is a range
}

/** Decodes HTML entities with the WebVTT parser, the only parser that the content policy allows. */
const decoded = (text) =>
  text.replace(/&#?\w{1,32};/g, (entity) => {
    const character = new VTTCue(0, 0, entity).getCueAsHTML().textContent;
    return /^.+;$/.test(character) ? entity : character; // it would read &notice; as ¬ice;
  });

/** `cite` may turn a number in square brackets into an element. */
export function Markdown({ text, cite }) {
  const tokens = useMemo(() => tokensOf(text), [text]);
  return html`<div class="markdown">
    ${tokens ? elements(tokens, cite) : html`<p class="verbatim">${text}</p>`}
  </div>`;
}

function tokensOf(text) {
  try {
    return text.length > MAX_CHARACTERS ? null : Lexer.lex(text, { gfm: true, breaks: true, extensions: { inline: [chineseInlineToken] } });
  } catch {
    return null; // nested too deeply
  }
}

const elements = (tokens, cite) => tokens.map((token) => element(token, cite));

function element(token, cite) {
  const inner = () => elements(token.tokens, cite);
  if (token.type in PLAIN_ELEMENTS) return h(PLAIN_ELEMENTS[token.type], null, inner());
  switch (token.type) {
    case "space":
    case "def":
      return null;
    case "br":
    case "hr":
      return h(token.type);
    case "heading":
      return h(`h${Math.min(token.depth + 2, 6)}`, null, inner());
    case "text":
      return token.tokens ? inner() : withCitations(decoded(token.text), cite);
    case "escape":
      return token.text;
    case "codespan":
      return html`<code>${token.text}</code>`;
    case "code":
      return html`<div class="code">
        <pre>${token.text}</pre>
        <${Copy} text=${() => token.text} />
      </div>`;
    case "checkbox":
      return html`<input type="checkbox" disabled checked=${token.checked} />`;
    case "list": {
      const items = token.items.map((item) => html`<li>${elements(item.tokens, cite)}</li>`);
      return token.ordered
        ? html`<ol start=${token.start}>
            ${items}
          </ol>`
        : html`<ul>
            ${items}
          </ul>`;
    }
    case "table":
      return table(token, cite);
    case "link":
      return html`<${Link} href=${decoded(token.href)}>${elements(token.tokens)}<//>`;
    case "image":
      return html`<${Image} href=${decoded(token.href)} name=${token.text} />`;
    default:
      if (/^<br\s*\/?>$/i.test(token.raw)) return h("br"); // the only way to break a line in a table
      return token.block ? html`<p class="verbatim">${token.raw.trimEnd()}</p>` : token.raw;
  }
}

function table({ header, rows }, cite) {
  const row = (cells, tag) =>
    h(
      "tr",
      null,
      ...cells.map((cell) => h(tag, { style: { textAlign: cell.align } }, elements(cell.tokens, cite))),
    );
  return html`<div class="scrolls" tabindex="0">
    <table>
      <thead>
        ${row(header, "th")}
      </thead>
      <tbody>
        ${rows.map((cells) => row(cells, "td"))}
      </tbody>
    </table>
  </div>`;
}

function withCitations(text, cite) {
  if (!cite) return text;
  return text
    .split(/(\[\d{1,5}\])/)
    .map((part, index) => (index % 2 ? (cite(Number(part.slice(1, -1))) ?? part) : part));
}

/** Null unless it is an http(s) URL. Signed file links are rebased on the address that the browser uses. */
function webAddress(href) {
  const [, ownFile] = href.match(SIGNED_FILE) ?? [];
  try {
    const url = ownFile ? new URL(ownFile, OWN_FILES) : new URL(href);
    return /^https?:$/.test(url.protocol) ? url : null;
  } catch {
    return null;
  }
}

export function Link({ href, children, ...rest }) {
  const url = webAddress(href);
  return url
    ? html`<a href=${url.href} target="_blank" rel="noopener noreferrer" ...${rest}>${children}</a>`
    : children;
}

/** Fetching a remote image would hand its address, and any data in it, to a stranger. So it is a link. */
function Image({ href, name }) {
  const url = webAddress(href);
  if (!url) return name;
  if (url.href.startsWith(OWN_FILES.href)) return html`<img src=${url.href} alt=${name} />`;
  return html`<${Link} href=${href} class="chip" title=${url.href}>
    <${Icon} name="image" /><span>${name || t("Image")}</span><small>${url.host}</small>
  <//>`;
}
