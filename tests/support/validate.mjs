import assert from "node:assert/strict";
import Ajv from "ajv/dist/2020.js";
import addFormats from "ajv-formats";

const ajv = addFormats(new Ajv({ strict: false, multipleOfPrecision: 9 }));

/** By a validator that shares no code with Weft. */
export function assertFits(schema, json) {
  assert.ok(ajv.validate(schema, JSON.parse(json)), `${json}: ${ajv.errorsText()}`);
}
