// Small templates that lean on what is Python's in jinja2: its filters, methods, operators and ways to print.

const EXPRESSIONS = [
  String.raw`'a\n' | indent(4)`,
  String.raw`'a\n\nb' | indent(2, true)`,
  String.raw`'a\n\nb' | indent('>', blank=true)`,
  "'ab' | center(7)",
  "missing | default('x') ~ none | default('x') ~ '' | d('x', true)",
  "{'b': 1, 'A': 2} | dictsort(true, 'value')",
  "['b', 'A', 'a'] | sort(true)",
  `'<a href="x">&\\'' | e`,
  "[' 12 ' | int, 'x' | int(3), none | int, 2.7 | int, '1.5' | float, 'x' | float]",
  "[1, none, true, 2.0] | join(', ')",
  "[{'a': 1}, {'a': 'x'}] | join('-', attribute='a')",
  "none | upper ~ true | lower ~ ['a'] | string",
  "'xxaxx' | trim('x')",
  "'one two three four five' | truncate(12, leeway=0) ~ 'one two three' | truncate(9, true, '~', 0)",
  "'one, two_2 é' | wordcount",
  String.raw`' a  b\n'.split() + 'a,b,c'.split(',', 1) + 'a,b,c'.rsplit(',', 1)`,
  String.raw`'a\r\nb\x0bc\n'.splitlines()`,
  "'{} {b} {:>3}'.format(none, 1, b=[true])",
  "'%s: %d' | format('a', 2)",
  "'it is'.title() ~ 'aB'.capitalize() ~ 'héllo'.find('l')",
  "['ab'.startswith(('x', 'a')), ''.isdigit(), 'A1'.isupper()]",
  "[-7 // 2, -7 % 3, 7 / 2, 2 ** 3, 1e-7, 1e16]",
  "{'a': none}.get('a', 1) ~ {}.get('a')",
  `[none, true, "it's", (1, 2), {'a': 1.0}]`,
  "'ab' * 2 ~ 'abcdef'[1:-1:2] ~ 'abc'[::-1]",
];

export const SMALL_TEMPLATES = EXPRESSIONS.map((expression) => `[{{ ${expression} }}]`);
