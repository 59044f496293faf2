// A field for a number. Its state is the text that was typed, which is checked when the number is needed.

import { Problem, type Step } from "./notice.js";

export interface NumberSpec {
  label: string;
  min: number;
  max: number;
  /** Without a step, only whole numbers are taken. */
  step?: number;
  /** What an empty field means. */
  placeholder?: string;
}

/** Gives undefined for an empty field. For a wrong number it throws a problem, which offers `steps`. */
export function numberIn({ label, min, max, step }: NumberSpec, text = "", steps?: Step[]): number | undefined {
  if (text === "") return undefined;
  const number = Number(text);
  if (number >= min && number <= max && (step || Number.isInteger(number))) return number;
  const range = `from ${min.toLocaleString("en")} to ${max.toLocaleString("en")}`;
  throw new Problem(`“${label}” must be a ${step ? "" : "whole "}number ${range}, and is ${text}.`, { steps });
}

interface NumberFieldProps {
  name: string;
  spec: NumberSpec;
  value?: string;
  onInput: (text: string) => void;
}

export function NumberField({ name, spec: { label, ...limits }, value = "", onInput }: NumberFieldProps) {
  return (
    <label class="narrow">
      {label}
      <input
        type="number"
        name={name}
        {...limits}
        value={value}
        onInput={({ currentTarget }) => onInput(currentTarget.value)}
      />
    </label>
  );
}
