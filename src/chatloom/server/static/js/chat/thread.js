// A conversation as a page holds it: its messages, its draft, and the run that is being streamed into it.
// A workflow's run is a thread of one message, whose id is the run's.

import { frames } from "../api.js";
import { tabStorage } from "../storage.js";
import { useEffect, useLayoutEffect, useState } from "../ui.js";
import { inputsAsSent } from "./fields.js";
import * as service from "./service.js";
import { asSent, isUploaded } from "./uploads.js";

/** Sent to the window when a list of threads may be out of date. */
export const THREADS_CHANGED = "chatloom:threads-changed";

const LONGEST_RETRY_SECONDS = 5;
const PAUSED_RUN_SECONDS = 3;

/** Threads outlive their views, so that a draft, an upload or a refusal stays with its own conversation. */
const threads = new Map();

export function threadOf(app, id) {
  const key = JSON.stringify([app.name, app.visitor ?? app.user, id]);
  if (!threads.has(key)) threads.set(key, new Thread(key, id));
  return Object.assign(threads.get(key), { app });
}

class Thread {
  messages = [];
  /** The cursor of the messages before these, if there are any. */
  earlier = null;
  /** Why the thread could not be loaded. */
  error = null;
  isOffline = false;
  isSending = false;
  /** Why the draft could not be sent. */
  refusal = null;
  /** Set while a person has the conversation. */
  handoff = null;
  /** The id of the last message that was sent from this page. */
  lastSentId = null;
  /** The follow-up questions suggested after that message. */
  followUps = null;
  #key;
  #redraw = null;
  #syncing = null;

  constructor(key, id) {
    this.#key = `draft:${key}`;
    this.id = id;
    this.loading = Boolean(id);
    this.draft = { text: "", files: [], inputs: {}, ...tabStorage.get(this.#key) };
  }

  /** The message that the app is answering. */
  get live() {
    return this.messages.find((message) => message.status === "running" && !message.handoff);
  }

  /** The last message's inputs, with the draft's edits. */
  get inputs() {
    const last = this.messages.findLast((message) => !message.handoff || message.handoff.kind === "message");
    return { ...last?.inputs, ...this.draft.inputs };
  }

  show(redraw) {
    this.#redraw = redraw;
    if (!this.#syncing) this.refresh();
  }

  /** Leaving a run does not stop it. */
  hide() {
    this.#syncing?.abort();
    this.#redraw = this.#syncing = null;
  }

  /** `change` gets the current draft, since an upload may end at any time. */
  edit(change) {
    this.update({ draft: { ...this.draft, ...change(this.draft) }, refusal: null });
    const { text, files, inputs } = this.draft;
    const kept = (value) => (Array.isArray(value) ? value.filter(isUploaded) : value);
    const keptInputs = Object.fromEntries(Object.entries(inputs).map(([name, value]) => [name, kept(value)]));
    tabStorage.set(this.#key, { text, files: kept(files), inputs: keptInputs });
  }

  /** Runs one action on the draft at a time. Its error is shown beside the draft. */
  async attempt(work) {
    if (this.isSending) return;
    this.update({ isSending: true, refusal: null });
    try {
      await work();
      this.update({ isSending: false });
    } catch (refusal) {
      this.update({ isSending: false, refusal });
    }
  }

  /** Sends the draft, or a suggested query with the draft's files. `onNew` is told a new thread's id. */
  send(onNew, suggested) {
    return this.attempt(async () => {
      const { app, draft } = this;
      const query = suggested ?? draft.text;
      const files = await asSent(() => this.draft.files);
      const inputs = await inputsAsSent(app.inputs, () => this.inputs);
      const fields = { inputs, files, ...(app.is_chat && { query, conversation_id: this.id }) };
      const { response, ...ids } = await service.start(app, fields);

      // The draft is cleared only now that the server has it. Anything added meanwhile is kept.
      const isSent = (file) =>
        file.problem || files.some((sent) => sent.upload_file_id === file.upload_file_id);
      const rest = { text: withoutStart(this.draft.text, suggested ? "" : query), inputs: {} };
      rest.files = this.draft.files.filter((file) => !isSent(file));
      const next = this.#handDraftTo(app.is_chat ? ids.conversation_id : ids.id, rest, onNew);
      const message = {
        ...ids,
        query,
        inputs,
        files,
        answer: "",
        citations: [],
        forms: [],
        status: "running",
      };
      message.handoff = this.handoff && { kind: "message" };
      next.messages = [...next.messages.filter(({ id }) => id !== ids.id), message];
      next.update({ loading: false, lastSentId: ids.id });
      if (this.#redraw) next.#sync({ message, response });
      else response.body.cancel();
    });
  }

  /** For a conversation that the server began without a message. */
  moveTo(id, onNew) {
    this.#handDraftTo(id, this.draft, onNew).refresh();
  }

  /** A form that was answered elsewhere is not an error: its outcome is shown. */
  async submit(form, action, inputs) {
    await service.submitForm(this.app, form.token, action, inputs).catch((error) => {
      if (error.status !== 412) throw error;
    });
    this.refresh();
  }

  async stop() {
    await service.stop(this.app, this.live.id).catch((refusal) => this.update({ refusal }));
  }

  async loadEarlier() {
    const { items, next } = await service.messages(this.app, this.id, this.earlier);
    this.update({ messages: [...items, ...this.messages], earlier: next });
  }

  updateMessage(id, changes) {
    Object.assign(this.messages.find((message) => message.id === id) ?? {}, changes);
    this.update();
  }

  refresh() {
    if (this.id && this.#redraw) this.#sync();
  }

  /** Moves the draft to the thread with this id. The view follows only if it still shows this thread. */
  #handDraftTo(id, draft, onNew) {
    const next = threadOf(this.app, id);
    this.edit(() => ({ text: "", files: [], inputs: {} }));
    next.edit(() => draft);
    if (next !== this && this.#redraw) onNew(id);
    dispatchEvent(new Event(THREADS_CHANGED));
    return next;
  }

  /** Streams any run that is under way, and waits for changes. A lost connection is tried again. */
  async #sync(run) {
    this.#syncing?.abort();
    const { signal } = (this.#syncing = new AbortController());
    for (let stamp = "", failures = 0; !signal.aborted;) {
      try {
        if (run) await this.#stream(run, signal).finally(() => ((run = null), (stamp = "")));
        stamp = await this.#catchUp(stamp, signal);
        const message = this.messages.find(({ status }) => status === "running");
        if (message) {
          await pause(Math.min(failures++, LONGEST_RETRY_SECONDS));
          run = { message, response: await service.follow(this.app, message.id, signal) };
          continue;
        }
        failures = 0;
        if (!this.app.is_chat && this.messages[0].status !== "paused") return;
        if (!this.app.is_chat) await pause(PAUSED_RUN_SECONDS);
        await visible();
      } catch (error) {
        if (signal.aborted) return;
        const isFinal = error.status >= 400 && error.status < 500 && ![408, 429].includes(error.status);
        if (isFinal) return this.update({ error, loading: false, isOffline: false });
        this.update({ isOffline: true });
        stamp = "";
        await pause(error.retryAfter || Math.min(++failures, LONGEST_RETRY_SECONDS));
      }
    }
  }

  /** Waits until the thread differs from `stamp`, reads its latest messages, and gives its new stamp. */
  async #catchUp(stamp, signal) {
    const state = this.app.is_chat ? await service.nextChange(this.app, this.id, stamp, signal) : {};
    if (state.stamp === stamp) return stamp;
    const { items, next } = await service.messages(this.app, this.id, null, signal);
    signal.throwIfAborted();
    const known = (id) => this.messages.findIndex((message) => message.id === id);
    // The store has no answer until its run ends, so what was streamed stays.
    for (const item of items)
      if (item.status === "running") item.answer = this.messages[known(item.id)]?.answer ?? "";
    const older = this.messages.slice(0, Math.max(known(items[0]?.id), 0));
    const earlier = older.length ? this.earlier : next;
    const loaded = { loading: false, error: null, isOffline: false };
    this.update({ messages: [...older, ...items], earlier, handoff: state.handoff, ...loaded });
    dispatchEvent(new Event(THREADS_CHANGED));
    return state.stamp;
  }

  /** A stream replays the run from its start, so the shown answer changes only once the stream passes it. */
  async #stream({ message, response }, signal) {
    let streamed = "";
    for await (const { event, answer, data, tool } of frames(response, signal)) {
      if (event === "message" || event === "agent_message") streamed += answer;
      if (event === "text_chunk") streamed += data.text;
      if (event === "message_replace") streamed = message.answer = answer;
      if (event === "node_started") message.step = data.title;
      if (event === "agent_thought") message.step = tool;
      if (streamed.length > message.answer.length) message.answer = streamed;
      this.update();
    }
  }

  update(changes) {
    Object.assign(this, changes);
    this.#redraw?.();
  }
}

const withoutStart = (text, start) => (text.startsWith(start) ? text.slice(start.length) : text);

const pause = (seconds) => new Promise((resolve) => setTimeout(resolve, seconds * 1000));

/** Browsers allow few connections to a server, so a hidden tab waits here without one. */
const visible = () =>
  document.hidden &&
  new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));

export function useThread(app, id) {
  const [, setDrawn] = useState(0);
  const thread = threadOf(app, id);
  useLayoutEffect(() => {
    thread.show(() => setDrawn((count) => count + 1));
    return () => thread.hide();
  }, [thread, app]);
  return thread;
}

/** A number that grows whenever a list of threads should be fetched again. */
export function useThreadsVersion() {
  const [version, setVersion] = useState(0);
  useEffect(() => {
    const bump = () => setVersion((last) => last + 1);
    const names = [THREADS_CHANGED, "focus"];
    names.forEach((name) => addEventListener(name, bump));
    return () => names.forEach((name) => removeEventListener(name, bump));
  }, []);
  return version;
}
