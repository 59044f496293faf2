import js from "@eslint/js";
import { defineConfig, globalIgnores } from "eslint/config";
import globals from "globals";
import typescript from "typescript-eslint";

/** The files and folders of pkg/src, from the top. Those that are not listed are the bottom. */
const LAYERS = [
  ["browser", "node", "api"],
  ["model-cache", "download", "load", "weights"],
  ["reading/"],
  ["cache/"],
  ["sources/"],
  ["model", "context", "memory", "outputs", "perplexity", "openai", "fetch", "embeddings"],
  ["generation/"],
  ["engine", "helpers", "channel", "module", "browser-worker"],
];

const isFolder = (name) => name.endsWith("/");

function forbidImports(files, regex, message, allowTypeImports = false) {
  return { files, rules: { "no-restricted-imports": ["error", { patterns: [{ regex, message, allowTypeImports }] }] } };
}

/** Types may come from anywhere: they are how the two sides of a worker agree. */
function forbidLayers(name, above) {
  const [files, root] = isFolder(name) ? [`${name}*.ts`, "\\.\\./"] : [`${name}.ts`, "\\./"];
  const names = [...above.flat(), "worker/"].map((other) => (isFolder(other) ? other : `${other}\\.js`));
  const message = "Imports point down the LAYERS of eslint.config.js, and never into the worker.";
  return forbidImports([`pkg/src/${files}`], `^${root}(${names.join("|")})`, message, true);
}

export default defineConfig(
  globalIgnores(["target", "pkg/bindings", "pkg/dist", "www/dist"]),
  js.configs.recommended,
  { languageOptions: { globals: { ...globals.browser, ...globals.node } } },
  {
    files: ["**/*.ts"],
    extends: [typescript.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
  },
  ["*", "worker/"].map((name) => forbidLayers(name, LAYERS)),
  LAYERS.flatMap((layer, depth) => layer.map((name) => forbidLayers(name, LAYERS.slice(0, depth)))),
  forbidImports(["www/src/**"], "^\\.\\./(?!shared/)", "A page imports its own files, shared/ and packages."),
);
