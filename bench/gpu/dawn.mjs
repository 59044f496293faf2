// WebGPU and the shaders, as the packed folder holds them.

import { readdirSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { basename, join } from "node:path";

export const FOLDER = import.meta.dirname;

export const loadDawn = async () => createRequire(import.meta.url)(join(FOLDER, "bin/dawn.node"));

export function openGpu({ create }) {
  const shaders = join(FOLDER, "shaders");
  const read = (file) => [basename(file, ".wgsl"), `${new TextDecoder().decode(readFileSync(join(shaders, file)))}\n`];
  const files = readdirSync(shaders).filter((file) => file.endsWith(".wgsl"));
  // Chrome rounds timestamps to 100 µs, which is longer than most kernels take.
  const gpu = create(["backend=vulkan", "disable-dawn-features=timestamp_quantization"]);
  return { gpu, templates: Object.fromEntries(files.map(read)) };
}
