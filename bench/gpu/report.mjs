// Writes the results as Markdown.

const table = (head, rows) =>
  [head, head.map(() => "---"), ...rows].map((cells) => `| ${cells.join(" | ")} |`).join("\n");
const round = (number) => Number(number.toPrecision(3));
const settingsOf = ({ threads, tile, subgroups, packedDot }) => [
  threads,
  tile,
  ...[subgroups, packedDot].map((is) => (is ? "yes" : "no")),
];
const SETTINGS = ["Threads", "Tile", "Subgroups", "Packed dot"];

export function onAdapter({ vendor, device, description }, isSoftware) {
  const warning = "**This is a software adapter. The timings below are a processor's, and say nothing of any GPU.**";
  return [`# ${[vendor, device, description].filter(Boolean).join(", ")}`, ...(isSoftware ? [warning] : [])];
}

export function onConformance(outcomes) {
  const failed = outcomes.filter(({ failure }) => failure);
  const summary = `${outcomes.length - failed.length} of ${outcomes.length} cases match the reference.`;
  return ["## Conformance", summary, ...failed.map(({ run, name, failure }) => `- ${name}, ${run}: ${failure}`)];
}

export function onFamilies(outcomes) {
  const rows = outcomes.map(({ name, divergence, limit, rejected }) => [
    name,
    ...[divergence, limit].map((number) => number.toExponential(1)),
    rejected.join("; "),
  ]);
  return ["## Families", table(["Family", "Mean KL from the CPU", "Limit", "Why a variant gave way"], rows)];
}

export function onTuner({ kernels, trials }, seconds) {
  // The smaller sizes were only steps on the way to one that can be timed.
  const isFinal = ({ family, size }) => trials.every((other) => other.family !== family || other.size <= size);
  const rows = trials.filter(isFinal).map(({ family, variant, size, ms }) => {
    const hasWon = settingsOf(variant).join() === settingsOf(kernels[family]).join();
    return [family, ...settingsOf(variant), size, round(ms), hasWon ? "won" : ""];
  });
  const summary = `With no limit on its time it took ${round(seconds)} s. A load gives it one second. Each round times the best so far again.`;
  return ["## Tuner", summary, table(["Kernel", ...SETTINGS, "Size", "ms", ""], rows)];
}

export const onBandwidth = (bandwidth) => [
  "## Bandwidth",
  `A kernel that only reads gets ${round(bandwidth / 1e9)} GB/s.`,
];

function onKernels({ gpu, host, kernels }, bandwidth) {
  const total = kernels.reduce((sum, { seconds }) => sum + seconds, 0);
  const rows = kernels.map(({ name, bytes, dispatches, seconds }) => [
    name,
    bytes ? round(bytes / 1e6) : "",
    dispatches,
    round((1e6 * seconds) / dispatches),
    `${Math.round((100 * seconds) / total)}%`,
    bytes ? ((bytes * dispatches) / seconds / bandwidth).toFixed(2) : "",
  ]);
  return [
    `It takes ${round(1000 * gpu)} ms on the GPU, and ${round(1000 * host)} ms on the host to encode and submit.`,
    table(["Kernel", "MB read", "Dispatches", "µs each", "Of the time", "Of the bandwidth"], rows),
  ];
}

export function onModel(name, { promptTokens, replyTokens }, figures, bandwidth) {
  const { prefill, generation, stepwise, generating, prefilling, gpu, readyMs, auto } = figures;
  const matVecs = generating.kernels.filter(({ name }) => name === "mat_vec");
  const sum = (of) => matVecs.reduce((total, kernel) => total + of(kernel), 0);
  const share = sum(({ bytes, dispatches }) => bytes * dispatches) / sum(({ seconds }) => seconds) / bandwidth;
  const race = Object.entries(auto.gpu?.race ?? {}).map(
    ([stage, { cpu, webgpu }]) => `${stage} ${round(webgpu)} against ${round(cpu)}`,
  );
  const rows = [
    [`Prefill of ${promptTokens} tokens`, `${round(prefill)} tokens/s`, ""],
    [`Generation of ${replyTokens} more`, `${round(generation)} tokens/s`, ""],
    ["The same with a read for each token", `${round(stepwise)} tokens/s`, ""],
    ["Prefill over generation", round(prefill / generation), "20"],
    ["The mat-vecs' share of the bandwidth", share.toFixed(2), "0.6, and better 0.8"],
    ["Until weights are taken: a first load, a second", readyMs.map((ms) => `${Math.round(ms)} ms`).join(", "), ""],
    ['"auto" takes', `${auto.backend}${race.length > 0 ? `; GPU and CPU tokens/s: ${race.join(", ")}` : ""}`, ""],
  ];
  const variants = Object.entries(gpu.kernels).map(([family, variant]) => [family, ...settingsOf(variant)]);
  return [
    `## ${name}`,
    table(["Figure", "Measured", "Goal"], rows),
    `These variants ran, after ${gpu.checks} checks:`,
    table(["Kernel", ...SETTINGS], variants),
    ...gpu.rejected.map((reason) => `- A variant gave way, as ${reason}.`),
    ...auto.notes.map((note) => `- With "auto": ${note}`),
    "### A step of generation",
    ...onKernels(generating, bandwidth),
    "### The prompt",
    ...onKernels(prefilling, bandwidth),
  ];
}
