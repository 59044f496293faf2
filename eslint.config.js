import js from "@eslint/js";
import { defineConfig, globalIgnores } from "eslint/config";
import globals from "globals";
import typescript from "typescript-eslint";

/** The folders of pkg/src, from the top. Each may import only those after it. */
const LAYERS = [
  "prompt-api",
  "tabs",
  "loading",
  "cache",
  "sources",
  "speech",
  "model",
  "server",
  "openai",
  "sampling",
  "engine",
  "worker",
  "shared",
];

function forbidImports(files, ...patterns) {
  return { files: [files], rules: { "no-restricted-imports": ["error", { patterns }] } };
}

function layer(folder, depth) {
  return forbidImports(
    `pkg/src/${folder}/**`,
    {
      regex: `^\\.\\./(?!(${[...LAYERS.slice(depth + 1), "\\.\\./bindings"].join("|")})/)`,
      message: "Imports point down the LAYERS of eslint.config.js.",
    },
    { regex: "^\\.\\./worker/", allowTypeImports: true, message: "The worker is a bundle of its own." },
  );
}

export default defineConfig(
  globalIgnores(["target", "pkg/bindings", "pkg/dist", "www/dist", "bench/whisper-cpp/built", "examples/*/dist"]),
  js.configs.recommended,
  { languageOptions: { globals: { ...globals.browser, ...globals.node } } },
  { files: ["**/*.jsx"], languageOptions: { parserOptions: { ecmaFeatures: { jsx: true } } } },
  { files: ["examples/extension/**/*.js"], languageOptions: { globals: globals.webextensions } },
  {
    files: ["**/*.{ts,tsx}"],
    extends: [typescript.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
  },
  LAYERS.map(layer),
  forbidImports("www/src/**", {
    regex: "^\\.\\./(?!shared/)",
    message: "A page imports its own files, shared/ and packages.",
  }),
);
