// Writes timed texts as a file of subtitles.

import * as check from "./check.js";

const ENTITIES: Record<string, string> = { "&": "&amp;", "<": "&lt;", ">": "&gt;" };

/** Turns segments or any other cues, with their times in seconds, into the text of a SubRip or a WebVTT file. */
export function toSubtitles(
  cues: readonly { start: number; end: number; text: string }[],
  format: "srt" | "vtt",
): string {
  const isSrt = check.oneOf("the format", format, ["srt", "vtt"]) === "srt";
  const clock = (seconds: number) => {
    const time = new Date(Math.round(1000 * check.bounded("a cue's time", seconds, 1e9)));
    return (
      `${Math.floor(+time / 3.6e6)}`.padStart(2, "0") +
      time
        .toISOString()
        .slice(13, 23)
        .replace(".", isSrt ? "," : ".")
    );
  };
  const blocks = check.records("the cues", cues).map(({ start, end, text }, index) => {
    const line = check.string("a cue's text", text).replace(/\s+/g, " ").trim();
    // SubRip has no escapes. An invisible word joiner keeps a player from reading tags and arrows.
    const plain = isSrt ? line.replace(/[<{]|--(?=>)/g, "$&\u2060") : line.replace(/[&<>]/g, (sign) => ENTITIES[sign]);
    return `${isSrt ? `${index + 1}\n` : ""}${clock(start)} --> ${clock(end)}\n${plain}\n\n`;
  });
  return (isSrt ? "" : "WEBVTT\n\n") + blocks.join("");
}
