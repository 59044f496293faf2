// Shows a notice, with a button for each of its steps.

import { IconButton } from "./controls.js";
import type { Notice, Step } from "./notice.js";

export function Steps({ steps = [] }: { steps?: Step[] }) {
  if (steps.length === 0) return null;
  return (
    <div class="steps">
      {steps.map(({ label, take }) => (
        <button key={label} type="button" class="quiet" onClick={() => take()}>
          {label}
        </button>
      ))}
    </div>
  );
}

function Words({ notice: { text, details } }: { notice: Notice }) {
  return (
    <>
      <p>{text}</p>
      {details && (
        <details>
          <summary>Details</summary> <small>{details}</small>
        </details>
      )}
    </>
  );
}

/** Both live regions are always in the page, since a screen reader announces only changes to those that it knows. */
export function NoticeView({ notice, dismiss }: { notice?: Notice; dismiss?: () => void }) {
  return (
    <div class={notice ? `notice ${notice.isError ? "error" : "remark"}` : "unseen"}>
      {notice && dismiss && <IconButton icon="close" label="Dismiss" onClick={dismiss} />}
      <div role="status">{notice && !notice.isError && <Words notice={notice} />}</div>
      <div role="alert">{notice?.isError && <Words notice={notice} />}</div>
      <Steps steps={notice?.steps} />
    </div>
  );
}
