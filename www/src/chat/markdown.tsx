// Shows a model's Markdown. markdown-it parses it, and its tokens become elements, so none of the text is read as HTML.

import highlighter from "highlight.js/lib/common";
import MarkdownIt, { type Token } from "markdown-it";
import { type ComponentChild, h } from "preact";
import { useMemo } from "preact/hooks";
import { CopyButton } from "../shared/controls.js";
import { directionOf } from "../shared/direction.js";

const parser = new MarkdownIt({ html: false });
// An image's address could carry the conversation to another server, without a click. It stays a link.
parser.disable("image");
parser.validateLink = (url) => /^(https?:\/\/|mailto:)/i.test(url);

/** A list or a table takes one direction as a whole, so that its bullets and columns stay in line. */
const HAS_DIRECTION = /^(p|h\d|blockquote|ul|ol|table)$/;

function CodeBlock({ code, language }: { code: string; language: string }) {
  // highlight.js escapes the code, and adds only spans with classes.
  const html = useMemo(
    () => highlighter.highlight(code, { language: highlighter.getLanguage(language) ? language : "plaintext" }).value,
    [code, language],
  );
  return (
    <div class="code" dir="ltr">
      <div>
        <small>{language}</small>
        <CopyButton label="Copy code" text={code} />
      </div>
      <pre tabIndex={0}>
        <code dangerouslySetInnerHTML={{ __html: html }} />
      </pre>
    </div>
  );
}

/** Some elements, with the words in them that decide their direction. Code does not count. */
interface Run {
  nodes: ComponentChild[];
  words: string;
}

function leafOf({ type, content, info, children }: Token): Run {
  switch (type) {
    case "inline":
      return runOf(children!);
    case "fence":
    case "code_block":
      return { nodes: [<CodeBlock code={content} language={info.trim().split(/\s/)[0]} />], words: "" };
    case "code_inline":
      return { nodes: [<code dir="auto">{content}</code>], words: "" };
    case "softbreak":
    case "hardbreak":
      return { nodes: [<br />, "\n"], words: " " };
    case "hr":
      return { nodes: [<hr />], words: "" };
    default:
      return { nodes: [content], words: content };
  }
}

function elementOf(opening: Token, { nodes, words }: Run): ComponentChild {
  // The paragraphs of a tight list have no element.
  if (opening.hidden) return nodes;
  const attributes: Record<string, unknown> = Object.fromEntries(opening.attrs ?? []);
  if (HAS_DIRECTION.test(opening.tag)) attributes.dir = directionOf(words);
  if (opening.tag === "a")
    Object.assign(attributes, { target: "_blank", rel: "noopener noreferrer", title: attributes.href });
  // A wide table scrolls, which the keyboard can do only with the focus.
  if (opening.tag === "table") attributes.tabIndex = 0;
  return h(opening.tag, attributes, nodes);
}

/** markdown-it gives a flat list, in which a token opens an element, closes the last one opened, or is a leaf. */
function runOf(tokens: Token[]): Run {
  const open: (Run & { opening?: Token })[] = [{ nodes: [], words: "" }];
  for (const token of tokens) {
    if (token.nesting > 0) {
      open.push({ opening: token, nodes: [], words: "" });
      continue;
    }
    const closed = token.nesting < 0 && open.pop();
    const { nodes, words } = closed ? { ...closed, nodes: [elementOf(closed.opening!, closed)] } : leafOf(token);
    const parent = open.at(-1)!;
    parent.nodes.push(nodes);
    parent.words += token.block ? `${words} ` : words;
  }
  return open[0];
}

export function Markdown({ text }: { text: string }) {
  return useMemo(() => <>{runOf(parser.parse(text, {})).nodes}</>, [text]);
}
