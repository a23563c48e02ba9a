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

// `about` tells a screen reader what the buttons answer.
export function showAnswer(parent, answer, about) {
  parent.dataset.answer = answer;
  Object.assign(parent.querySelector(".yes"), { ariaPressed: answer === true, ariaLabel: `Yes: ${about}` });
  Object.assign(parent.querySelector(".no"), { ariaPressed: answer === false, ariaLabel: `No: ${about}` });
}

// Null while the user types, and for the browser's own shortcuts.
export function keyOf(event) {
  const typing = event.target.matches("input:not([type=checkbox]), select");
  return typing || event.ctrlKey || event.metaKey || event.altKey ? null : event.key.toLowerCase();
}
