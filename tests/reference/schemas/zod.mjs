// Schemas from the real zod 3, zod 4 and TypeBox: of each type alone, and of seeded compositions of them. Each comes
// with a value that fits. The types and the values are model-written.

import { Type } from "@sinclair/typebox";
import { zodResponseFormat } from "openai/helpers/zod";
import { z as z3 } from "zod3/v3";
import { z as z4 } from "zod";
import { seeded } from "../../support/random.mjs";

const UUID = "3f2b8c1e-5d4a-4b6f-9a7e-1c2d3e4f5a6b";
const ULID = "01ARZ3NDEKTSV4RRFFQ69G5FAV";

const inBothZods = (z) => [
  [z.string(), "é\n"],
  [z.string().min(2).max(9).describe("A name"), "Ada"],
  [z.string().length(3), "abc"],
  [z.string().regex(/^[A-Z]{2}-\d+$/), "NO-47"],
  [z.string().regex(/^(?=.*\d)(?=.*[a-z]).{6,20}$/), "secret1"],
  [z.string().startsWith("id_"), "id_7"],
  [z.string().endsWith(".png"), "a.png"],
  [z.string().includes("@"), "a@b"],
  [z.string().email(), "ada@example.com"],
  [z.string().url(), "https://example.com/a?b=1"],
  [z.string().uuid(), UUID],
  [z.string().ulid(), ULID],
  [z.string().cuid(), "cjld2cjxh0000qzrmn831i7rn"],
  [z.string().cuid2(), "tz4a98xxat96iws9zmbrgj3a"],
  [z.string().nanoid(), "V1StGXR8_Z5jdHi6B-myT"],
  [z.string().base64(), "YWJjZA=="],
  [z.string().emoji(), "😀"],
  [z.string().datetime(), "2024-02-29T12:30:00Z"],
  [z.string().datetime({ offset: true }), "2024-02-29T12:30:00+01:00"],
  [z.string().date(), "2024-02-29"],
  [z.string().duration(), "P3DT4H"],
  [z.number(), -1.5],
  [z.number().int(), 7],
  [z.number().int().min(1).max(5), 5],
  [z.number().positive(), 0.01],
  [z.number().gt(-1).lte(1), 1],
  [z.number().multipleOf(0.25), 1.75],
  [z.number().default(3), 4],
  [z.boolean(), true],
  [z.null(), null],
  [z.literal("on"), "on"],
  [z.enum(["red", "grün", "a b"]), "grün"],
  [z.nativeEnum({ Low: 1, High: 2 }), 2],
  [z.string().nullable(), null],
  [z.record(z.enum(["x", "y"]), z.number()), { x: 1, y: 2 }],
  [z.array(z.string()).nonempty().max(3), ["a"]],
];

const onlyInZod3 = [
  [z3.string().ip(), "10.0.0.1"],
  [z3.string().cidr({ version: "v4" }), "10.0.0.0/8"],
  [z3.bigint(), 12],
  [z3.date(), "2024-02-29T12:30:00Z"],
  [z3.set(z3.enum(["a", "b", "c"])), ["c", "a"]],
  [z3.set(z3.string()), ["a", "b"]],
  [z3.map(z3.string(), z3.number()), [["a", 1]]],
  [z3.array(z3.number().optional()), [1]],
];

const onlyInZod4 = [
  [z4.e164(), "+4712345678"],
  [z4.hostname(), "www.example.com"],
  [z4.ipv4(), "10.0.0.1"],
  [z4.ipv6(), "2001:db8::1"],
  [z4.cidrv4(), "10.0.0.0/8"],
  [z4.guid(), UUID],
  [z4.uuidv4(), UUID],
  [z4.base64url(), "YWJj"],
  [z4.hex(), "c0ffee"],
  [z4.hash("md5"), "0123456789abcdef0123456789abcdef"],
  [z4.jwt(), "eyJhbGciOiJIUzI1NiJ9.e30.c2ln"],
  [z4.iso.time(), "12:30:00"],
  [z4.string().lowercase(), "abc"],
  [z4.string().uppercase().startsWith("A"), "ABC"],
  [z4.int32(), -5],
  [z4.uint32(), 5],
  [z4.float32(), 0.5],
  [z4.literal([1, "a", null]), "a"],
  [z4.templateLiteral([z4.int(), "px"]), "12px"],
  [z4.partialRecord(z4.enum(["x", "y"]), z4.number()), { y: 2 }],
  [z4.looseObject({ a: z4.number() }), { a: 1, b: 2 }],
  [z4.xor([z4.string(), z4.number()]), 1],
  [z4.json(), { a: [1, null] }],
  [z4.unknown(), [1]],
];

/** Each takes two types with their values, and makes another. */
const zodContainers = (z) => [
  ([a, x]) => [z.array(a), [x, x]],
  ([a, x]) => [a.nullable(), x],
  ([a, x]) => [z.record(z.string(), a), { key: x }],
  ([a, x], [b, y]) => [z.tuple([a, b]), [x, y]],
  ([a], [b, y]) => [z.union([a, b]), y],
  ([a, x], [b, y]) => [z.object({ a, b: b.nullable().optional() }), { a: x, b: y }],
  ([a], [b, y]) => {
    const options = [z.object({ kind: z.literal("a"), a }), z.object({ kind: z.literal("b"), b })];
    return [z.discriminatedUnion("kind", options), { kind: "b", b: y }];
  },
  ([a, x]) => {
    const tree = z.object({ a, children: z.array(z.lazy(() => tree)) });
    return [tree, { a: x, children: [{ a: x, children: [] }] }];
  },
];

const TYPEBOX = [
  [Type.String({ minLength: 1, pattern: "^[a-z]+$" }), "abc"],
  [Type.String({ format: "email" }), "ada@example.com"],
  [Type.Integer({ minimum: 0, exclusiveMaximum: 10 }), 9],
  [Type.Enum({ A: "a", B: 2 }), 2],
  [Type.TemplateLiteral("on${open|close}"), "onopen"],
  [Type.Record(Type.Number(), Type.Boolean()), { 12: true }],
  [Type.Intersect([Type.Number(), Type.Not(Type.Literal(0))]), 1],
  [Type.Object({ a: Type.Optional(Type.Never()), b: Type.Null() }), { b: null }],
  [Type.Array(Type.Union([Type.Literal("a"), Type.Literal("b")]), { uniqueItems: true }), ["b", "a"]],
  [Type.Any(), [1]],
];

let trees = 0;
const TYPEBOX_CONTAINERS = [
  ([a, x], [b, y]) => [Type.Tuple([a, b]), [x, y]],
  ([a], [b, y]) => [Type.Union([a, b]), y],
  ([a, x]) => [Type.Record(Type.String(), a), { key: x }],
  ([a, x], [b, y]) => [
    Type.Intersect([Type.Object({ a }), Type.Object({ b })], { unevaluatedProperties: false }),
    { a: x, b: y },
  ],
  ([a, x]) => [
    Type.Recursive((tree) => Type.Object({ a, next: Type.Optional(tree) }), { $id: `Tree${trees++}` }),
    { a: x, next: { a: x } },
  ],
];

function generate(count, types, containers, schemaOf) {
  return Array.from({ length: count }, (_, seed) => {
    const random = seeded(seed);
    const compose = (depth) =>
      depth === 0 ? random.pick(types) : random.pick(containers)(compose(depth - 1), compose(random.int(depth)));
    const [type, value] = types[seed] ?? compose(1 + random.int(2));
    return { schema: JSON.parse(JSON.stringify(schemaOf(type))), value: { value } };
  });
}

export const GENERATED = {
  "zod 3": generate(
    90,
    [...inBothZods(z3), ...onlyInZod3],
    zodContainers(z3),
    (value) => zodResponseFormat(z3.object({ value }), "reply").json_schema.schema,
  ),
  "zod 4": generate(110, [...inBothZods(z4), ...onlyInZod4], zodContainers(z4), (value) =>
    z4.toJSONSchema(z4.object({ value })),
  ),
  TypeBox: generate(40, TYPEBOX, TYPEBOX_CONTAINERS, (value) => Type.Object({ value })),
};
