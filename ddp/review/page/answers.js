// The controls by which a photograph is answered.

import { element } from "./dom.js";

export const KEYS = { y: true, n: false, backspace: null, delete: null };

// Pressing the answer that stands takes it back.
export function answerButtons(give) {
  return [true, false].map((answer) => {
    const button = element("button", { className: answer ? "yes" : "no" }, answer ? "Yes" : "No");
    button.onclick = (event) => {
      if (event.detail < 2) give(button.ariaPressed === "true" ? null : answer); // a double click is one answer
    };
    return button;
  });
}

export function showAnswer(parent, answer) {
  parent.dataset.answer = answer;
  parent.querySelector(".yes").ariaPressed = answer === true;
  parent.querySelector(".no").ariaPressed = answer === false;
}

export function keyOf(event) {
  const typing = event.target.matches("input:not([type=checkbox])");
  return typing || event.ctrlKey || event.metaKey || event.altKey ? null : event.key.toLowerCase();
}
