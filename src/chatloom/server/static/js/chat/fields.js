// The controls for declared inputs: an app's, or those of a form that a run asks a person to fill in.

import { asText } from "../format.js";
import { t } from "../language.js";
import { html } from "../ui.js";
import { asSent, FilePicker, listOf } from "./uploads.js";

const isFile = (field) => field.type === "file" || field.type === "file-list";

export const isShown = (field) => !field.hide || field.required;

export const defaultsOf = (fields) =>
  Object.fromEntries(
    fields.map((field) => {
      const given = isFile(field) ? null : field.default;
      return [field.variable, field.type === "checkbox" ? String(given) === "true" : given];
    }),
  );

/** The values as the API wants them, once their uploads have ended. `read` gives the current values. */
export async function inputsAsSent(fields, read) {
  const values = { ...defaultsOf(fields), ...read() };
  for (const { variable, type } of fields.filter(isFile)) {
    const files = await asSent(() => read()[variable]);
    values[variable] = type === "file" ? files[0] : files;
  }
  return values;
}

/** `update` takes a field's name, and a function from its current value to its new one. */
export const Fields = ({ app, fields, values, update }) =>
  fields
    .filter(isShown)
    .map(
      (field) =>
        html`<${Field}
          key=${field.variable}
          app=${app}
          field=${field}
          value=${values[field.variable]}
          update=${(change) => update(field.variable, change)}
        />`,
    );

function Field({ app, field, value, update }) {
  const set = (given) => update(() => given);
  const { type, required } = field;
  const name = field.label || field.variable;
  const label = html`<span>${name}${required && html` <small>${t("required")}</small>`}</span>`;
  if (type === "checkbox") {
    return html`<label class="check"
      ><input type="checkbox" checked=${value} onChange=${() => set(!value)} />${name}</label
    >`;
  }
  if (isFile(field)) {
    return html`<div class="field">
      ${label}
      <${FilePicker}
        app=${app}
        rules=${field}
        label=${name}
        single=${type === "file"}
        files=${listOf(value)}
        update=${(change) => update((now) => change(listOf(now)))}
      />
    </div>`;
  }
  const common = { required, value: asText(value ?? ""), onInput: (event) => set(event.target.value) };
  const text = { ...common, maxLength: field.max_length || undefined };
  const controls = {
    select: () =>
      html`<select ...${common}>
        <option value="" />
        ${field.options.map((option) => html`<option value=${option}>${option}</option>`)}
      </select>`,
    number: () => html`<input type="number" step="any" ...${common} />`,
    paragraph: () => html`<textarea rows="3" ...${text} />`,
    json_object: () => html`<textarea rows="3" placeholder="{ }" ...${common} />`,
  };
  return html`<label class="field">${label}${controls[type]?.() ?? html`<input ...${text} />`}</label>`;
}
