// The inspector: a list, then a conversation or a run.

import { html } from "../ui.js";
import { Conversation, StandaloneRun } from "./conversation.js";
import { Listing } from "./listing.js";

export function Inspector({ route, apps }) {
  if (route.conversation) return html`<${Conversation} key=${route.conversation} route=${route} />`;
  if (route.run) return html`<${StandaloneRun} key=${route.run} route=${route} />`;
  return html`<${Listing} route=${route} apps=${apps} />`;
}
