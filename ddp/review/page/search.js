// Searching, and making a class of a search.

import { $, drawList, element, onSubmit, write } from "./dom.js";
import * as grid from "./grid.js";
import { current, go } from "./route.js";
import { change, state, working } from "./server.js";

const LEAVE_OUT = "Leave this example out";

let shownText; // the words that the boxes were last filled from
let isNameTyped = false;

function buildExample(key) {
  const onclick = () => go({ text: current().text, like: current().like.filter((other) => other !== key) });
  const picture = element("img", { src: `small/${key}`, alt: "" });
  return element("button", { title: LEAVE_OUT, ariaLabel: LEAVE_OUT, onclick }, picture, "×");
}

export function paint() {
  const { view, text, like } = current();
  if (text !== shownText && document.activeElement !== $("words")) $("words").value = text ?? "";
  if (text !== shownText && !isNameTyped) $("make-name").value = text ?? "";
  shownText = text;
  $("search").hidden = !state.words;
  $("for-search").hidden = view !== "search";
  write($("query"), [text && `“${text}”`, like.length && (text ? "and like" : "Like")].filter(Boolean).join(", "));
  const scale = like.length ? "A typical match has about 1." : "It runs from 0 to 1.";
  write($("figures"), `The figure under a photograph says how well it matches. ${scale}`);
  drawList($("likes"), like, String, buildExample);
}

onSubmit("search", () => go({ text: $("words").value.trim() }));
onSubmit("make", async () => {
  const { text, like } = current();
  if (working || !(await change("make", { name: $("make-name").value, text, like }, "Making the class…"))) return;
  isNameTyped = false;
  $("make-name").value = "";
  if (document.activeElement === $("words")) return; // the user has gone on to the next search
  go({ identity: state.classes.at(-1).identity });
  $("next-step").focus();
});
$("make-name").oninput = () => (isNameTyped = Boolean($("make-name").value));
$("words").onkeydown = (event) => {
  if (event.key !== "ArrowDown") return;
  event.preventDefault();
  grid.focus();
};
