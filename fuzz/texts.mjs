// The fuzzer's seeds that no test generates: tokenizers, templates, replies and grammars. Between them they use every
// part of each syntax.

const { raw } = String;
const words = (text) => text.trim().split(/\s+/);

const BYTES = { type: "ByteLevel", add_prefix_space: false, use_regex: true };
const SPACES = { type: "Replace", pattern: { String: " " }, content: "▁" };
const FALLBACK = { type: "BPE", byte_fallback: true, fuse_unk: true, unk_token: "<unk>" };
const LLAMA3 = raw`(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`;
const then = (...pretokenizers) => ({ type: "Sequence", pretokenizers });

/** The parts of a `tokenizer.json` other than its tokens, for each kind of tokenizer. */
export const PIPELINES = {
  gpt2: { pre_tokenizer: BYTES, normalizer: { type: "NFC" }, model: { merges: [["a", "b"]], dropout: 0 } },
  smollm: { pre_tokenizer: then({ type: "Digits", individual_digits: true }, BYTES) },
  llama3: {
    pre_tokenizer: then(
      { type: "Split", pattern: { Regex: LLAMA3 }, behavior: "Isolated" },
      { ...BYTES, use_regex: false },
    ),
    post_processor: {
      type: "TemplateProcessing",
      single: [{ SpecialToken: { id: "<s>" } }, { Sequence: { id: "A" } }],
    },
    model: { ignore_merges: true },
  },
  llama2: { normalizer: { normalizers: [{ type: "Prepend", prepend: "▁" }, SPACES] }, model: FALLBACK },
  mistral: {
    pre_tokenizer: { type: "Metaspace", replacement: "▁", prepend_scheme: "first", split: false },
    model: FALLBACK,
  },
  bert: {
    normalizer: { type: "BertNormalizer", lowercase: true, strip_accents: true, handle_chinese_chars: true },
    pre_tokenizer: { type: "BertPreTokenizer" },
    post_processor: { type: "BertProcessing", cls: ["[CLS]", 4], sep: ["[SEP]", 5] },
    model: { type: "WordPiece", unk_token: "[UNK]", continuing_subword_prefix: "##", max_input_chars_per_word: 9 },
  },
};

export const REQUEST = {
  messages: [
    { role: "user", content: [{ type: "text", text: "<|stop|> é" }] },
    { role: "assistant", content: "a</think>b", tool_calls: [{ function: { name: "f", arguments: '{"x":1.5}' } }] },
  ],
  tools: [{ a: [1, null] }],
  ending: "new-turn",
  now: 1e9,
};

export const TEMPLATES = [
  "{% for m in messages if m.role %}<|other|>{{ m.role }}\n{{ m.content | trim }}{{ eos_token }}{% else %}{% endfor %}",
  "{%- set ns = namespace(n=0, l=[]) -%}{% for m in messages[::-1] %}{% set ns.l = ns.l + [loop.index] %}{% endfor %}",
  "{% macro f(x, y=2) %}{{ x ~ y }}{{ caller() if caller }}{% endmacro %}{% call f(1) %}a{% endcall %}{{ f('a' * 3) }}",
  "{{ tools | tojson(indent=2, sort_keys=true, ensure_ascii=true) }}{{ tools | string }}{{ strftime_now('%d %b %Y') }}",
  "{{ messages[1].content.split('</think>')[-1].lstrip('a').replace('b', 'c').upper().startswith(('C', 'd')) }}",
  "{% for k, v in tools[0] | dictsort %}{{ k | indent(4) }}{{ v | map('string') | join(', ') }}{% break %}{% endfor %}",
  "{% with a = range(1, 9, 2) | list %}{{ a | batch(2, 0) | list }}{{ a | slice(3) | list }}{{ a | sum }}{% endwith %}",
  "{{ '%5s %.2f %03d' | format('a', 1.5, 7) }}{{ '{:>4} {x}'.format(1, x=2) }}{{ 2 ** 8 // 3 % 5 }}{{ 1.25 | round(1) }}",
  "{% set a | upper %}x{% endset %}{% filter title %}{{ a }}{% endfilter %}{# b #}{% raw %}{{{% endraw %}",
  "{% generation %}{{ messages | selectattr('role', 'eq', 'user') | groupby('role') | length }}{% endgeneration %}",
  "{% for x in [[1, [2]], 3] %}{{ loop.nextitem if x is iterable else loop.cycle(x, loop.previtem) }}{% endfor %}",
  "{% if a is defined and not b or c in [1] %}{% elif none %}{% else %}{{ dict(a=(1,)) | items | list }}{% endif %}",
  "{{ [3, 1] | zip('ab') | chain([2]) | unique | reverse | list }}{{ ','.join(['a', 'b']).count('a') }}{{ [1] * 2 }}",
];

export const JINJA_WORDS = [
  ...words(`{{ }} {% %} {%- -%} {# #} 99999999 4294967296 9223372036854775807 -1 1e308 '' [] {} () ** ~ [::] none
    messages loop ns.l namespace() range(99999) debug() raise_exception("") .find('') .count('') .splitlines() .title()
    .items() .get(0) .format() .split() .join() .replace('','') .rfind('') loop.changed(1) *99999`),
  ...words(`abs attr batch bool capitalize chain default dictsort escape first float format groupby indent int items
    join last length lines list map max min center truncate reject replace reverse round safe select slice sort split string sum
    title tojson trim unique zip`).map((filter) => `|${filter}`),
  ...[
    "{% set a = [a, a] %}",
    "{% set a = a ~ a %}",
    "{% for i in range(99) %}",
    "{% endfor %}",
    " is ",
    " if ",
    " in ",
  ],
];

/** In each reply, the first two characters choose the format and the `tool_choice`. */
export const REPLIES = [
  '20<think>\né\n</think>\n\nSo <tool_call>\n{"name": "plan", "arguments": {"city": "\\"})", "stops": [{}]}}\n</tool_call>',
  "30<tool_call>\n<function=plan>\n<parameter=city>\n日\n</parameter>\n<parameter=note>\nNone\n</parameter>\n" +
    '<parameter=stops>\n[{"a": 1}]\n</parameter>\n</function>\n</tool_call>',
  '41{"name": "plan", "parameters": {"days": 2}}',
  '50[THINK]a[/THINK]<|tool_call_start|>[plan(city="a", note=True), plan()]<|tool_call_end|>',
  '61<|channel>thought\na<channel|><|tool_call>call:plan{city:<|"|>"<|"|>,stops:[{at:-1.5e3}]}<tool_call|>',
];

export const REPLY_WORDS = words(raw`<parameter= <function= </parameter> <|"|> {"name": call: \u \" é`);

export const GRAMMARS = [
  'root ::= item ("," item){0,2} end?\nitem ::= [a-c\\]-]+ | "\\x41\\u00e9" | [^\\x00-\\x7F]{2} | "(" root ")"\nend ::= "!" . |',
  'root ::= sum # a comment\nsum ::= sum [+-] term | term\nterm ::= [0-9]{1,} ws | "ab"* "a"\nws ::= [ \\t\\n]*',
  'root ::= ("a"? "ab"{2,3} | x)+ "\\U0001F600"\nx ::= [^a]* "b" x?',
];

export const REGEXES = [
  raw`^\d{1,3}(?:\.\d+)?|[^\s"é-ü]*$`,
  raw`(?i)a(?<name>b|c+?)\w\x41\u{e9}\p{Greek}`,
  raw`(?s:.)[[:alpha:]&&[^a]]{2,}/\/(?x) a #b`,
];

export const GRAMMAR_WORDS =
  words(raw`::= root {0} {2,} {0,999} {999999} {1000000} {4294967295} ()* (|) "" [^] .* (?i) (?x)
  (?-u) (?s: (?P<stop> \b \W \pL \xFF \A \z [^\s\S] é \U0010FFFF`);
