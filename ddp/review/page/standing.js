// How often a class is right, in words.

import { counted, percent } from "./dom.js";

const isChecked = (standing) => typeof standing?.precision === "number";

export const abridgePrecision = (own) => (isChecked(own) ? `${percent(own.precision)} right` : "not checked");

export function describePrecision(standing) {
  if (!isChecked(standing)) return "How often it is right has not been checked.";
  const { precision, low, high, checked } = standing;
  const interval = `very likely ${percent(low)} to ${percent(high)}`;
  return `About ${percent(precision)} of its tags are right: ${interval}, by ${counted(checked, "checked answer")}.`;
}
