// Two contrasting prompts, the slider between them, and what the model writes with and without that push.

import { ActivityView } from "../shared/activity-view.js";
import { directionOf } from "../shared/direction.js";
import type { Steering } from "./steering.js";

const MOST = 3;

function TextField({ steering, name, label }: { steering: Steering; name: keyof Steering["texts"]; label: string }) {
  const text = steering.texts[name].value;
  return (
    <label>
      {label}
      <textarea
        name={name}
        rows={name === "prompt" ? 1 : 2}
        dir={directionOf(text)}
        value={text}
        onInput={({ currentTarget }) => steering.edit(name, currentTarget.value)}
      />
    </label>
  );
}

function describe(strength: number): string {
  return strength === 0 ? "not at all" : `${Math.abs(strength)}× towards ${strength < 0 ? "A" : "B"}`;
}

function Continuation({ title, prompt, text }: { title: string; prompt: string; text: string }) {
  return (
    <div>
      <dt>{title}</dt>
      <dd dir={directionOf(prompt)}>
        {prompt}
        <b>{text}</b>
      </dd>
    </div>
  );
}

export function SteeringView({ steering }: { steering: Steering }) {
  const [strength, shown] = [steering.strength.value, steering.continuations.value];
  return (
    <section id="steering" class="card">
      <h2>Steer it</h2>
      <p class="note">
        The model reads A and B. While it continues a third text, the difference between their hidden states is added to
        its own{shown && `, after layer ${shown.layer}`}. No word is added to that text, and no weight changes.
      </p>
      <div class="fields">
        <TextField steering={steering} name="away" label="A" />
        <TextField steering={steering} name="towards" label="B" />
      </div>
      <div class="slider">
        A
        <input
          type="range"
          aria-label="Strength"
          aria-valuetext={describe(strength)}
          min={-MOST}
          max={MOST}
          step={0.25}
          value={strength}
          onInput={({ currentTarget }) => steering.run(currentTarget.valueAsNumber)}
        />
        B
      </div>
      <TextField steering={steering} name="prompt" label="Text to continue" />
      {shown && (
        <dl class="figures">
          <Continuation title="Left alone" prompt={shown.prompt} text={shown.plain} />
          <Continuation title={`Steered ${describe(shown.strength)}`} prompt={shown.prompt} text={shown.steered} />
        </dl>
      )}
      <ActivityView activity={steering.activity} />
    </section>
  );
}
