// Shows an activity: the progress of its task with a way to cancel it, or what came of the last one.

import type { Activity, TimedProgress } from "./activity.js";
import { clock, duration, size } from "./format.js";
import { NoticeView } from "./notice-view.js";

function describe({ stage, done, total, secondsLeft }: TimedProgress): string {
  const amounts =
    stage === "evaluate"
      ? `${done.toLocaleString("en")} of ${total.toLocaleString("en")} tokens`
      : [done, total].map(stage === "transcribe" ? clock : size).join(" of ");
  return Number.isFinite(secondsLeft) && secondsLeft > 0 ? `${amounts} · ${duration(secondsLeft)} left` : amounts;
}

function ProgressView({ activity }: { activity: Activity }) {
  const progress = activity.progress.value;
  return (
    <>
      <button type="button" class="quiet" onClick={() => activity.cancel()}>
        Cancel
      </button>
      {progress?.total ? (
        <progress key="known" aria-label="Progress" value={progress.done / progress.total} />
      ) : (
        <progress key="unknown" aria-label="Progress" />
      )}
      {progress && <p class="detail">{describe(progress)}</p>}
    </>
  );
}

/** `remark` is shown for as long as a task runs. */
export function ActivityView({ activity, id, remark }: { activity: Activity; id?: string; remark?: string }) {
  const busy = activity.busy.value;
  const notice = busy ? undefined : activity.notice.value;
  return (
    <div id={id} class={busy || notice ? "activity" : "activity unseen"} data-state={busy ? "busy" : "idle"}>
      <p class={busy ? "task" : "unseen"} aria-live="polite">
        {activity.label.value}
      </p>
      {busy && <ProgressView activity={activity} />}
      {busy && remark && <p class="detail facts">{remark}</p>}
      <NoticeView notice={notice} dismiss={() => (activity.notice.value = undefined)} />
    </div>
  );
}
