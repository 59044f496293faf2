// How much memory processes hold.

import { execFileSync } from "node:child_process";

export function residentBytes(pids) {
  const kibibytes = execFileSync("ps", ["-o", "rss=", "-p", pids.join()], { encoding: "utf8" }).match(/\d+/g);
  return kibibytes.reduce((total, size) => total + 1024 * size, 0);
}

/** The ids of a Chromium's processes that run pages. */
export async function renderersOf(browser) {
  const { processInfo } = await (await browser.newBrowserCDPSession()).send("SystemInfo.getProcessInfo");
  return processInfo.filter(({ type }) => type === "renderer").map(({ id }) => id);
}
