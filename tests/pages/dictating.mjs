// The steps of a visitor who dictates.

import { fileOf, outcome, press } from "../support/browser/site.mjs";
import { scriptedWhisper } from "../support/models/whisper.mjs";

export const speakerUpload = (script) => Object.entries(scriptedWhisper(script)).map((file) => fileOf(...file));

export async function chooseSpeechModel(page, files) {
  await press(page, "Dictate");
  await page.setInputFiles("#speech-model [name=file]", files);
  return outcome(page, "#speech-loading");
}

/** Starts the microphone, and waits until it has been on for so many seconds. */
export async function recordFor(page, seconds) {
  await press(page, "Dictate");
  await page.waitForFunction(
    (seconds) => document.querySelector("#listening time")?.textContent.slice(-2) >= seconds,
    seconds,
  );
}
