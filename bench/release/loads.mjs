// A load from the cache, while the model's server is near, far, gone or silent.

import { setTimeout } from "node:timers/promises";
import { figure, printTable, ratio } from "../report.mjs";
import { alternate, median } from "../rounds.mjs";

const ROUND_TRIP_MS = 40;
/** A new connection takes one for TCP and one for TLS, before the request's own. */
const ROUND_TRIPS = 3;

const CONDITIONS = {
  Loopback: () => true,
  [`${ROUND_TRIPS} round trips of ${ROUND_TRIP_MS} ms`]: () => setTimeout(ROUND_TRIPS * ROUND_TRIP_MS, true),
  Offline: (response) => void response.destroy(),
  "A server that hangs": () => false,
};

async function afresh(build, method, argument) {
  const { call, close } = await build.start();
  return call(method, argument).finally(close);
}

export async function loads({ builds, site, rounds = 15 }) {
  const sources = { URL: { source: `${site.url}/m.gguf` }, "hf:": { source: "hf:owner/repo", hubUrl: site.url } };

  const rows = [];
  for (const [kind, source] of Object.entries(sources)) {
    site.admit = CONDITIONS.Loopback;
    for (const build of Object.values(builds)) await afresh(build, "download", source);
    const turns = Object.entries(builds).map(([name, build]) => [name, () => afresh(build, "load", source)]);
    await alternate(1, Object.fromEntries(turns));
    for (const [condition, admit] of Object.entries(CONDITIONS)) {
      site.admit = admit;
      const series = await alternate(/hangs/.test(condition) ? 3 : rounds, Object.fromEntries(turns));
      const [ours, theirs] = [series("ours", "ms"), series("release", "ms")];
      rows.push({
        Source: kind,
        Server: condition,
        Time: ratio(ours, theirs),
        ms: `${figure(median(ours))} / ${figure(median(theirs))}`,
        "More, ms": median(ours.map((ms, round) => ms - theirs[round])).toFixed(0),
      });
    }
  }
  site.admit = CONDITIONS.Loopback;
  printTable("A cached load", "From the import to the loaded model, each time in a fresh process or page.", rows);
}
