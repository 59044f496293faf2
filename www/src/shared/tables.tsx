// Named figures and tables of results.

import type { ComponentChildren } from "preact";

export function Figures({ figures }: { figures: Record<string, string> }) {
  return (
    <dl class="figures">
      {Object.entries(figures).map(([name, value]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}

interface TableProps {
  id?: string;
  label: string;
  headings: string[];
  rows: ComponentChildren[][];
}

/** A table that scrolls by itself. It takes the focus, so that the keyboard can scroll it too. */
export function Table({ id, label, headings, rows }: TableProps) {
  if (rows.length === 0) return null;
  return (
    <div id={id} class="scroller" role="group" aria-label={label} tabIndex={0}>
      <table>
        <thead>
          <tr>
            {headings.map((heading) => (
              <th scope="col">{heading}</th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((cells) => (
            <tr>
              {cells.map((cell) => (
                <td>{cell}</td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
