// Each page in each of its interesting states: on a phone of 320 px and on a desktop, light and dark.

import assert from "node:assert/strict";
import { test } from "node:test";
import axe from "axe-core";
import { useSite } from "../support/browser/site.mjs";
import { faultsForTouch } from "./layout.mjs";
import { TOURS, viewAs } from "./states.mjs";

const open = useSite();

/** A theme changes only colours, so the second look at a layout needs only the rules about those. */
const RULES = { light: {}, dark: { runOnly: ["color-contrast", "link-in-text-block"] } };

function seriousFindings(page, options) {
  return page.evaluate(async (options) => {
    const { violations } = await window.axe.run({ ...options, resultTypes: ["violations"] });
    return violations
      .filter(({ impact }) => impact === "serious" || impact === "critical")
      .flatMap(({ id, nodes }) => nodes.map(({ html, failureSummary }) => `${id}: ${html} ${failureSummary}`));
  }, options);
}

for (const [address, tour] of Object.entries(TOURS)) {
  test(`the ${tour.name} page fits a finger and a phone, and axe finds nothing serious on it`, async (t) => {
    const page = await open(t, address, { reducedMotion: "reduce" });
    const devtools = await page.context().newCDPSession(page);
    await page.evaluate(axe.source);
    const faults = [];
    for await (const state of tour(page)) {
      for (const device of ["phone", "desktop"]) {
        await viewAs(page, devtools, device);
        const note = (found, ...where) =>
          faults.push(...found.map((fault) => [state, device, ...where, fault].join(", ")));
        if (device === "phone") note(await faultsForTouch(page));
        for (const [colorScheme, options] of Object.entries(RULES)) {
          await page.emulateMedia({ colorScheme });
          note(await seriousFindings(page, options), colorScheme);
        }
      }
    }
    assert.deepEqual(faults, []);
  });
}
