// The code uses only what the oldest browsers of the manual have, by MDN's data.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { test } from "node:test";
import ts from "typescript";
import { folderFor } from "../support/scoped.mjs";

const mdn = createRequire(import.meta.url)("@mdn/browser-compat-data");
const ROOT = join(import.meta.dirname, "../..");
const manual = readFileSync(join(ROOT, "docs/deployment.md"), "utf8");
const [, chrome, firefox, safari] = /Chrome (\d+), Firefox (\d+) and Safari ([\d.]+\d)/.exec(manual);
const OLDEST = { chrome, chrome_android: chrome, firefox, firefox_android: firefox, safari, safari_ios: safari };

/** What the code uses only where it finds it, and what it does elsewhere. */
const OPTIONAL = [
  [/^(GPU|WGSL|Navigator\.gpu)/, "runs on the CPU"],
  [/^(FileSystemFileHandle\.createWritable|FileSystemWritableFileStream|WritableStream)/, "stores in the Cache API"],
  [/^Symbol\.asyncDispose$/, "is disposed of by `dispose`"],
  [/^Worker\.messageerror_event$/, "does not hear that event"],
  [/\.webkit(GetAsEntry|RelativePath)$/, "takes no folders, as in Firefox for Android"],
];

function isInOldest({ __compat: { support } }) {
  const isAtMost = (version, limit) => parseFloat(String(version).replace("≤", "")) <= parseFloat(limit);
  const isPlain = ({ flags, prefix, alternative_name }) => !flags && !prefix && !alternative_name;
  return Object.entries(OLDEST).every(([browser, oldest]) =>
    [support[browser]].flat().some((range) => isPlain(range) && isAtMost(range.version_added, oldest)),
  );
}

/** Takes a name such as "fetch" or "AbortSignal.any". */
function entryOf(name) {
  const [owner, member] = name.split(".");
  const entry = mdn.api[owner] ?? mdn.javascript.builtins[owner] ?? mdn.webassembly.api[owner];
  const found = member ? entry?.[member] : (entry ?? mdn.api.Window[owner]);
  return found?.__compat && found;
}

/** The names that MDN may have for a symbol of the platform. A member's interface may only be a mixin of its owner's. */
function namesOf(node, declaration, checker) {
  const { parent, text } = node;
  if (ts.isSourceFile(declaration.parent) || ts.isVariableDeclaration(declaration)) return [text];
  const receiver = ts.isPropertyAccessExpression(parent) && parent.name === node && parent.expression;
  const type = receiver && checker.getApparentType(checker.getNonNullableType(checker.getTypeAtLocation(receiver)));
  // Static members are declared in the type of the global variable.
  const global = ts.findAncestor(declaration, ts.isVariableDeclaration)?.name.text;
  if (global) return [`${global}.${text}_static`];
  const owners = [type?.symbol?.name, declaration.parent.name?.text].filter(Boolean);
  return owners.flatMap((owner) => {
    const plain = owner.replace(/^Readonly|Constructor$/, "").replace(/^(Uint|Int|Float)\d+Array$/, "TypedArray");
    return [`${plain}.${text}`, `${plain}.${text.replace(/^on/, "")}_event`];
  });
}

/** Returns the features of the platform that the files use, and those of them that the oldest browsers lack. */
function featuresOf(files, options) {
  const program = ts.createProgram(files, options);
  const [checker, used] = [program.getTypeChecker(), new Set()];
  function visit(node) {
    if (ts.isTypeNode(node) && !ts.isExpressionWithTypeArguments(node)) return;
    const declaration = ts.isIdentifier(node) && checker.getSymbolAtLocation(node)?.valueDeclaration;
    if (declaration && program.isSourceFileDefaultLibrary(declaration.getSourceFile())) {
      used.add(namesOf(node, declaration, checker).find(entryOf));
    }
    ts.forEachChild(node, visit);
  }
  for (const file of program.getSourceFiles()) if (!file.isDeclarationFile) visit(file);
  used.delete(undefined);
  return { used, lacking: [...used].filter((name) => !isInOldest(entryOf(name))).sort() };
}

for (const [project, entries] of [
  [".", ["pkg/src/browser.ts", "pkg/src/worker/browser.ts"]],
  ["www"],
  ["www/offline"],
]) {
  test(`the oldest browsers have what ${entries ? "the package" : project} uses`, () => {
    const config = ts.readConfigFile(join(ROOT, project, "tsconfig.json"), ts.sys.readFile).config;
    const { fileNames, options } = ts.parseJsonConfigFileContent(config, ts.sys, join(ROOT, project));
    const { used, lacking } = featuresOf(entries?.map((entry) => join(ROOT, entry)) ?? fileNames, {
      ...options,
      types: [],
    });
    assert.ok(used.size > 10);
    assert.deepEqual(
      lacking.filter((name) => !OPTIONAL.some(([pattern]) => pattern.test(name))),
      [],
    );
  });
}

test("the oldest browsers have the WebAssembly features of the SIMD128 build", () => {
  const features = ["fixed-width-SIMD", "threads-and-atomics", "bulk-memory-operations", "reference-types"];
  features.push("multi-value", "sign-extension-operations", "non-trapping-float-to-int-conversions");
  for (const feature of features) assert.ok(isInOldest(mdn.webassembly[feature]), feature);
});

test("newer features are found as globals, static members, methods and methods of mixins", async (t) => {
  const code = "new Float16Array(); URL.parse(''); Promise.try(URL.canParse); new Set().union; new Response().bytes();";
  const file = join(await folderFor(t, { "new.ts": code }), "new.ts");
  const { lacking } = featuresOf([file], { lib: ["lib.esnext.d.ts", "lib.dom.d.ts"], types: [] });
  const expected = [
    "Float16Array",
    "Promise.try",
    "Response.bytes",
    "Set.union",
    "URL.canParse_static",
    "URL.parse_static",
  ];
  assert.deepEqual(lacking, expected);
});
