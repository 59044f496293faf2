import { loadModel } from "weft-llm";
import { passagesOf, search } from "./search.js";

const SOURCE = "hf:sentence-transformers/all-MiniLM-L6-v2";

const $ = (selector) => document.querySelector(selector);
const say = (text) => ($("[role=status]").textContent = text);
const onProgress = ({ done, total }) => say(`Loading the model: ${Math.floor((100 * done) / total)}%`);

let model;
let passages = [];

/** Runs one task at a time, and shows what it says at its end, or its error. */
async function run(task) {
  const focused = document.activeElement;
  $("fieldset").disabled = true;
  $("ol").replaceChildren();
  say(await task().catch((error) => error.message));
  $("fieldset").disabled = false;
  focused.focus();
}

async function index(files) {
  passages = [];
  model ??= await loadModel(SOURCE, { onProgress });
  for (const file of files) {
    say(`Reading ${file.name}`);
    passages = passages.concat(await passagesOf(model, file));
  }
  return `Ready to search ${files.map(({ name }) => name).join(", ")}.`;
}

async function show(question) {
  if (passages.length === 0) return "Choose some files first.";
  for (const { name, text } of await search(model, passages, question)) {
    const [item, title, body] = ["li", "strong", "p"].map((tag) => document.createElement(tag));
    // Never innerHTML: a file may hold markup.
    title.textContent = name;
    body.textContent = text.trim();
    item.append(title, body);
    $("ol").append(item);
  }
  return "The nearest passages:";
}

$("[type=file]").onchange = ({ target }) => {
  const files = [...target.files];
  // Otherwise the same files could not be chosen again, after a failure or an edit.
  target.value = "";
  run(() => index(files));
};
$("form").onsubmit = (event) => {
  event.preventDefault();
  run(() => show($("[type=search]").value));
};
