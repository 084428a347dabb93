// The files of a draft. Each is uploading (`upload`), stored (`upload_file_id`) or refused (`problem`).

import { Icon } from "../icons.js";
import { t } from "../language.js";
import { classes, html } from "../ui.js";
import { IconButton, Notice } from "../widgets.js";
import * as service from "./service.js";

const MEGABYTE = 1024 * 1024;
const MEDIA = /^(image|audio|video)\//;
const AUDIO_UNKNOWN_TO_BROWSERS = /\.(amr|mpga|m4a)$/i;

export const listOf = (value) => [value ?? []].flat();

export const isUploaded = (file) => !file.upload && !file.problem;

/** The files as references for the API, once their uploads have ended. `read` gives the current list. */
export async function asSent(read) {
  const waited = listOf(read()).filter((file) => file.upload);
  if ((await Promise.all(waited.map((file) => file.upload.failed))).includes(true))
    throw new Error(t("Nothing was sent, because a file could not be attached."));
  return listOf(read())
    .filter(isUploaded)
    .map((file) => ({ upload_file_id: file.upload_file_id ?? file.related_id, filename: file.filename }));
}

const extensionsOf = (rules) =>
  rules.allowed_file_extensions.map((extension) => extension.toLowerCase().replace(/^\.?/, "."));

/** The server enforces the same rules. Checking here reports before the upload, in the user's language. */
function problemWith(file, app, rules) {
  const { name, size, type } = file;
  const kind = type.match(MEDIA)?.[1] ?? (AUDIO_UNKNOWN_TO_BROWSERS.test(name) ? "audio" : "document");
  const [kinds, extensions] = [rules.allowed_file_types, extensionsOf(rules)];
  const isNamed = !extensions.length || extensions.some((extension) => name.toLowerCase().endsWith(extension));
  if (kinds.length && !kinds.includes(kind) && !(kinds.includes("custom") && isNamed)) {
    const names = { document: t("documents"), image: t("images"), audio: t("audio"), video: t("videos") };
    const taken = kinds.flatMap((kind) => names[kind] ?? extensions).join(t(", "));
    return t("{name} cannot be attached. You can attach: {taken}.", { name, taken });
  }
  const limit = Math.min(app.upload_mb[kind], app.most_upload_mb ?? Infinity);
  if (size > limit * MEGABYTE) return t("{name} is too large. The limit is {limit} MB.", { name, limit });
}

/** The file picker's `accept` value. Any file that is not media counts as a document. */
function accepted(rules) {
  const [kinds, extensions] = [rules.allowed_file_types, extensionsOf(rules)];
  if (kinds.includes("document") || (kinds.includes("custom") && !extensions.length)) return undefined;
  return kinds.flatMap((kind) => (kind === "custom" ? extensions : `${kind}/*`)).join();
}

/** `update` takes a function from the current list of files to the new list. */
export function attach(chosen, { app, rules, files, update, single }) {
  const most = single ? 1 : rules.number_limits || rules.max_length || Infinity;
  const added = [];
  let count = single ? 0 : files.filter((file) => !file.problem).length;
  for (const file of chosen) {
    const tooMany = () =>
      t("{name} was left out. The limit is {n} file.|{name} was left out. The limit is {n} files.", {
        name: file.name,
        n: most,
      });
    const problem = problemWith(file, app, rules) ?? (count++ >= most && tooMany());
    added.push(problem ? { filename: file.name, problem } : uploading(app, file, update));
  }
  const isReplaced = (file) => file.problem || (single && added.some((other) => other.upload));
  files.filter(isReplaced).forEach((file) => file.upload?.abort());
  update((now) => [...now.filter((file) => !isReplaced(file)), ...added]);
}

function uploading(app, file, update) {
  const aborting = new AbortController();
  const entry = { filename: file.name };
  const settle = (outcome) =>
    update((now) => now.map((other) => (other === entry ? { filename: file.name, ...outcome } : other)));
  const failed = service.upload(app, file, aborting.signal).then(
    (id) => void settle({ upload_file_id: id }),
    (error) => !aborting.signal.aborted && (settle({ problem: `${file.name}: ${error.message}` }), true),
  );
  return Object.assign(entry, { upload: { failed, abort: () => aborting.abort() } });
}

export function PickButton({ label, compact, ...picker }) {
  const choose = ({ target }) => {
    attach([...target.files], picker);
    target.value = "";
  };
  return html`<label class=${classes("button picker", compact && "quiet square")} title=${label}>
    <${Icon} name="attach" />${!compact && t("Choose a file")}
    <input
      type="file"
      required=${picker.rules.required && picker.files.every((file) => file.problem)}
      aria-label=${label}
      multiple=${!picker.single}
      accept=${accepted(picker.rules)}
      onChange=${choose}
    />
  </label>`;
}

export function Attached({ files, update }) {
  const remove = (file, label) => {
    const onClick = () => {
      file.upload?.abort();
      update((now) => now.filter((other) => other !== file));
    };
    return html`<${IconButton} icon="close" label=${label} onClick=${onClick} />`;
  };
  const shown = (file) =>
    file.problem
      ? html`<${Notice} action=${remove(file, t("Close"))}>${file.problem}<//>`
      : html`<span class="chip" aria-busy=${Boolean(file.upload)}>
          ${file.upload ? html`<i class="spinner" />` : html`<${Icon} name="file" />`}<span
            >${file.filename}</span
          >
          ${remove(file, t("Remove {name}", { name: file.filename }))}
        </span>`;
  return files.length > 0 && html`<div class="chips attached">${files.map(shown)}</div>`;
}

export const FilePicker = (picker) =>
  html`<div class="chips"><${PickButton} ...${picker} /><${Attached} ...${picker} /></div>`;
