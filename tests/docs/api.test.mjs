// docs/api.md names exactly what the package exports, so that nothing is promised by accident.

import assert from "node:assert/strict";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import ts from "typescript";
import { ROOT, tokensOf } from "./manual.mjs";

/** The spans of code in each cell of each table row. */
function rowsOf(page) {
  const rows = [];
  tokensOf(page).forEach(({ type, children }, index, tokens) => {
    if (type === "tr_open") rows.push([]);
    if (tokens[index - 1]?.type !== "td_open") return;
    rows.at(-1).push(children.filter(({ type }) => type === "code_inline").map(({ content }) => content));
  });
  return rows.filter((cells) => cells.length > 0);
}

/**
 * The names that a row documents. It starts with `name(…)` or `object.member(…)`, or else with `Type` and then has the
 * type's members. The other rows list error codes.
 */
function namesIn([spans, members]) {
  return spans.flatMap((span) => {
    const [, name, member] = /^(?:new )?(\w+)(?:\.(\w+))?/.exec(span) ?? [];
    if (!name) return [];
    const type = name[0].toUpperCase() + name.slice(1);
    if (member) return [type, `${type}.${member}`];
    return span === type ? [type, ...members.map((member) => `${type}.${member}`)] : [name];
  });
}

const entry = fileURLToPath(new URL("pkg/dist/types/browser.d.ts", ROOT));
const program = ts.createProgram([entry], { module: ts.ModuleKind.NodeNext, noLib: true, types: [] });
const checker = program.getTypeChecker();
const exported = checker
  .getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(entry)))
  .map((symbol) => (symbol.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol));

/** A type's instance and static members, with those of base types that are not exported themselves. */
function membersOf(symbol) {
  if (!(symbol.flags & (ts.SymbolFlags.Class | ts.SymbolFlags.Interface))) return [];
  const types = [checker.getDeclaredTypeOfSymbol(symbol), checker.getTypeOfSymbol(symbol)];
  return types
    .flatMap((type) => type.getProperties())
    .filter(({ parent }) => parent === symbol || !exported.includes(parent))
    .map(({ name }) => name)
    .filter((name) => /^[a-z]/.test(name) && name !== "prototype");
}

test("docs/api.md lists every export and every member, and no other", () => {
  const declared = exported.flatMap((symbol) => [
    symbol.name,
    ...membersOf(symbol).map((member) => `${symbol.name}.${member}`),
  ]);
  assert.deepEqual([...new Set(rowsOf("docs/api.md").flatMap(namesIn))].sort(), declared.sort());
});

test("the bundles for browsers and for Node export the same values", async () => {
  for (const bundle of ["browser", "node"]) {
    const values = await import(new URL(`pkg/dist/${bundle}.js`, ROOT));
    const names =
      "Batch WeftError createFetch inspectModel loadModel loadSharedModel modelCache toSubtitles withoutCredentials";
    assert.deepEqual(Object.keys(values), names.split(" "));
  }
});
