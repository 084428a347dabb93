// OpenAI's package for Node. The argument is the base URL.

import assert from "node:assert/strict";
import OpenAI from "openai";

const client = new OpenAI({ apiKey: "sk-own", baseURL: process.argv[1], maxRetries: 0 });
const history = [];
for (const [evidence, query] of [
  ["The Aurora kettle weighs 1.2 kg.", "The Aurora kettle?"],
  ["", "What does it weigh?"],
]) {
  history.push({ role: "user", content: query });
  const messages = [{ role: "system", content: `Be brief.\n<context>\n${evidence}\n</context>` }, ...history];
  const reply = await client.chat.completions.stream({ model: "stand-in", user: "node", messages }).finalMessage();
  assert.equal(reply.content, "Seen.");
  history.push(reply);
}
await assert.rejects(client.chat.completions.create({ model: "busy", messages: history }), OpenAI.RateLimitError);
