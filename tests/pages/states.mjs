// Tours of the pages' interesting states. Each tour leads a page from one state to the next, and yields its name there.

import { ask, changeSettings, edit, send } from "../support/browser/chat-page.mjs";
import {
  asUpload,
  fileOf,
  hold,
  loadTiny,
  openChooser,
  outcome,
  passUntil,
  press,
  release,
  tryAddress,
  tryFile,
  until,
} from "../support/browser/site.mjs";
import { MODELS } from "../support/models/tiny-families.mjs";
import { saying } from "../support/models/whisper.mjs";
import { painted, png } from "../support/pictures.mjs";
import { babble, wav } from "../support/sound.mjs";
import { chooseSpeechModel, recordFor, speakerUpload } from "./dictating.mjs";
import { parrot, serve } from "./parrot.mjs";
import { failWrites } from "./stored.mjs";

const MARKDOWN = [
  ...["<think>", "Let me see.", "</think>", "A **loom**", " holds", " the [warp](https://example.com/warp).\n\n"],
  ...["- Over\n- and `under`\n\n", "| Thread | Way |\n|-|-|\n| Weft | Across |\n\n", "```js\n// Weave.\n"],
  ...['const cloth = weave("warp", 2, function shuttle() {});\n', "```"],
];

async function* chat(page) {
  yield "welcome";

  const model = parrot(MARKDOWN, { doubts: { 4: 0.6 }, name: "a-model-with-a-long-name.gguf" });
  await serve(page, model);
  await tryAddress(page, model.name, { contextSize: 512 });
  await changeSettings(page, { temperature: 0 });
  await page.getByRole("checkbox", { name: "Token probabilities" }).check();
  await ask(page, "What does a loom do?");
  await edit(page, 0, "Python هي لغة برمجة سهلة.\nWhat is a loom?");
  await page.locator(".token").nth(4).click();
  yield "alternatives";

  await page.keyboard.press("Escape");
  await press(page, "Token probabilities");
  await page.getByText("Reasoning", { exact: true }).click();
  await press(page, "Edit");
  await hold(page);
  await send(page, "Go on");
  await passUntil(page, ".writing .markdown p");
  yield "writing and editing";

  await release(page);
  await outcome(page);
  await failWrites(page, "QuotaExceededError");
  await ask(page, "Too long. ".repeat(20));
  yield "failures";

  await ask(page, "Shorter. ".repeat(9));
  await page.locator("#horizon").scrollIntoViewIfNeeded();
  yield "forgetting";

  await failWrites(page, undefined);
  await press(page, "Try again");
  await page.setInputFiles("[name=import]", fileOf("notes.json", "[]"));
  await outcome(page, "#filing");
  yield "list";

  await page.keyboard.press("Escape");
  await page.click("#show-settings");
  yield "settings";

  await page.keyboard.press("Escape");
  await tryAddress(page, "missing.gguf");
  const dialog = await openChooser(page);
  await dialog.locator("summary", { hasText: "Options" }).click();
  yield "models";

  await page.keyboard.press("Escape");
  await press(page.locator("#model"), "Dismiss");
  await page.goto("/#");
  const pictures = [
    [300, 200],
    [90, 400],
  ].map((size, nth) => ({ name: `${nth}.png`, mimeType: "image/png", buffer: png(painted(...size, nth)) }));
  await page.setInputFiles("[name=pictures]", pictures);
  await page.getByRole("img", { name: "1.png" }).waitFor();
  await ask(page, "What are these?");
  await page.setInputFiles("[name=pictures]", [...pictures, ...pictures, fileOf("notes.txt", "Notes")]);
  await until(page, "#composer .notice");
  yield "pictures";

  await press(page, "Take a photo");
  await until(page, "#camera .notice");
  yield "camera";

  await page.keyboard.press("Escape");
  await press(page.locator("#composer"), "Dismiss");
  await page.evaluate(
    () => (navigator.mediaDevices.getUserMedia = async () => new AudioContext().createMediaStreamDestination().stream),
  );
  await chooseSpeechModel(page, speakerUpload());
  await recordFor(page, 0);
  yield "listening";
}

async function* transcribe(page) {
  await tryFile(
    page,
    speakerUpload(saying(" The weft", " crosses the warp, over and under,", " until there is cloth", ".")),
  );
  await page.setInputFiles("[name=recording]", fileOf("a-recording-with-a-rather-long-name.wav", wav([babble(70)])));
  await outcome(page);
  await page.evaluate(() => (document.querySelector("video").currentTime = 40));
  await until(page, "#cues mark");
  yield "transcript";
}

async function* search(page) {
  await tryFile(page, asUpload(MODELS["bert-mean"]()));
  await tryFile(page, asUpload(MODELS["bert-rank"]()), { picker: "#reranker" });
  await page.setInputFiles("[name=texts]", [
    fileOf(
      "a-file-with-a-rather-long-name-about-weaving.txt",
      "The weft crosses the warp.\n\nينسج الحائك الخيوط بيده.",
    ),
    fileOf("picture.png", [0x89, 0x50, 0x4e, 0x47]),
  ]);
  await page.fill("#query", "weft");
  await press(page, "Search");
  await until(page, "#hits li");
  yield "hits";
}

async function* explorer(page) {
  await page.fill("#text", "The weft crosses the warp, over and under.\nשלום עולם, Weft مرحبا بالعالم");
  await tryFile(page, parrot([" and", " so", " on"], { endless: true, trainedContext: 128 }));
  await outcome(page);
  await press(page, "Continue");
  await outcome(page);
  await page.locator(".token").nth(12).click();
  yield "branches";

  await page.fill("#text", "Too long. ".repeat(20));
  await outcome(page);
  yield "stale";
}

async function* lab(page) {
  await loadTiny(page);
  await loadTiny(page, { seed: 2 }, { picker: "#baseline" });
  await page.setInputFiles("[name=text-file]", fileOf("weaving.txt", "The weft crosses the warp.\n".repeat(9)));
  await outcome(page, "#reading");
  await page.fill("[name=window]", "32");
  for (const task of ["Measure perplexity", "Make importance matrix"]) {
    await press(page, task);
    await outcome(page);
  }
  await page.setInputFiles("[name=text-file]", fileOf("picture.png", [0x89, 0x50, 0x4e, 0x47]));
  await hold(page);
  await press(page, "Measure perplexity");
  yield "results";
}

async function* benchmark(page) {
  await loadTiny(page);
  await outcome(page);
  await page.getByText("The report").click();
  yield "report";
}

export const TOURS = {
  "/": chat,
  "/search.html": search,
  "/transcribe.html": transcribe,
  "/explorer.html": explorer,
  "/lab.html": lab,
  "/benchmark.html": benchmark,
};

/** Shows a page as a phone of 320 px does, or as a desktop. */
export async function viewAs(page, devtools, device) {
  await devtools.send("Emulation.setTouchEmulationEnabled", { enabled: device === "phone" });
  await page.setViewportSize(device === "phone" ? { width: 320, height: 568 } : { width: 1280, height: 800 });
  await page.evaluate(() => new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve))));
}
