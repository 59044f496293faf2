import { loadSharedModel } from "weft-llm";

const SOURCE = "hf:HuggingFaceTB/SmolLM2-135M-Instruct";

const [form] = document.forms;
const { text, question, ask, answer } = form.elements;
const onProgress = ({ done, total }) => (answer.value = `Loading the model: ${Math.floor((100 * done) / total)}%`);

let model;

form.onsubmit = async (event) => {
  event.preventDefault();
  ask.disabled = true;
  // The text comes first, so that a second question about it does not have it evaluated again.
  const messages = [{ role: "user", content: `${text.value}\n\nAnswer from the text above: ${question.value}` }];
  try {
    // Each window has a panel of its own, and they all use one copy of the model.
    model ??= await loadSharedModel(SOURCE, { onProgress });
    answer.value = "";
    const stream = await model.chat.completions.create({ messages, temperature: 0, max_tokens: 200, stream: true });
    for await (const { choices } of stream) answer.value += choices[0].delta.content ?? "";
  } catch (error) {
    answer.value = error.message;
  }
  ask.disabled = false;
};

async function showSelection() {
  const { selection } = await chrome.storage.session.get("selection");
  if (!selection) return;
  text.value = selection;
  question.focus();
}

chrome.storage.session.onChanged.addListener(showSelection);
showSelection();
