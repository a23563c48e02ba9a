// The list of classes, and the chosen one: where it stands, and what can be done with it.

import { coalesced, pause } from "./api.js";
import { $, counted, drawList, element, number, onSubmit, write } from "./dom.js";
import * as grid from "./grid.js";
import * as results from "./results.js";
import { amend, current, go, link } from "./route.js";
import { change, chosenClass, state } from "./server.js";
import * as sidecars from "./sidecars.js";
import { abridgePrecision, describePrecision } from "./standing.js";
import * as viewer from "./viewer.js";

const FEW_DRAWN = 10; // a check with fewer open questions gets new ones
const SLIDE = 300; // milliseconds between two previews, since browsers limit how often an address may change

let isSliding = false; // while the address lags behind the slider

function startAnswering({ identity }) {
  results.forget();
  grid.focusWhenShown();
  go({ identity, view: "questions" });
}

async function startCheck({ identity, standing }) {
  if (standing.drawn < FEW_DRAWN && !(await change("check", { identity }, "Drawing a sample…"))) return;
  results.forget();
  viewer.openWhenShown();
  go({ identity, view: "check" });
}

const tagFewer = ({ identity }) => change("precision", { identity });

const STEPS = {
  answer: { short: "answer", label: "answer a few doubtful photographs", take: startAnswering },
  check: { short: "check", label: "check it on a random sample", take: startCheck },
  threshold: { short: "tag fewer", label: "tag fewer, to be 90% right", take: tagFewer },
  write: { short: "write", label: "write its tags", take: () => sidecars.open() },
};

const findStep = (own) => STEPS[own.standing?.next ?? "answer"];

function buildEntry({ identity }) {
  return element("a", { href: link({ identity }) }, element("span"), element("b"), element("small"));
}

function fillEntry(entry, own) {
  const [name, count, note] = entry.children;
  const isChosen = own.identity === current().identity;
  write(name, own.name);
  write(count, number(own.tagged) + (own.scored < state.photos ? "…" : ""));
  write(note, `${abridgePrecision(own.standing)} · next: ${findStep(own).short}`);
  entry.title = own.name;
  entry.ariaLabel = `${own.name}: ${count.textContent} tagged, ${note.textContent}`;
  if (isChosen && entry.ariaCurrent !== "true") entry.scrollIntoView({ block: "nearest", inline: "nearest" });
  entry.ariaCurrent = isChosen;
}

function paintChosen(own, route) {
  const { standing } = own;
  const missed = standing?.missed ? ` It misses roughly ${number(standing.missed)}.` : "";
  write($("class-name"), own.name);
  write($("standing"), `It tags ${counted(own.tagged, "photograph")}. ${describePrecision(standing)}${missed}`);
  write($("next-step"), `Next: ${findStep(own).label}`);
  write($("evidence"), `Known by ${own.evidence}.`);
  write($("tagged"), number(own.tagged));
  write($("answered"), number(own.answered));
  $("lacking").hidden = !own.lacking;
  for (const tab of $("tabs").children) {
    tab.href = link({ identity: own.identity, view: tab.dataset.view });
    tab.ariaCurrent = tab.dataset.view === route.view;
  }
  $("for-check").hidden = route.view !== "check";
  $("start-check").disabled = !standing;
  write($("start-check"), standing?.drawn >= FEW_DRAWN ? "Go on with the check" : "Draw a sample");
  $("for-threshold").hidden = route.view !== "threshold";
  if (!isSliding) $("shift").value = route.shift ?? own.shift;
  $("apply").disabled = (route.shift ?? own.shift) === own.shift;
  $("own-threshold").disabled = !own.shift;
}

export function paint() {
  const own = chosenClass();
  write($("photos"), number(state.photos));
  $("all").ariaCurrent = current().view === "all";
  $("for-class").hidden = !own;
  $("class-bar").hidden = !own;
  drawList($("classes"), state.classes, (each) => each.identity, buildEntry, fillEntry);
  if (own) paintChosen(own, current());
}

const followSlider = coalesced(async () => {
  isSliding = false;
  if (current().view === "threshold") amend({ shift: Number($("shift").value), page: 0 });
  await pause(SLIDE);
});

async function moveThreshold(shift) {
  if (!(await change("threshold", { identity: current().identity, shift }))) return;
  amend({ shift: null, page: 0 });
  $("shift").focus();
}

$("shift").oninput = () => {
  isSliding = true;
  followSlider();
};
$("apply").onclick = () => moveThreshold(Number($("shift").value));
$("own-threshold").onclick = () => moveThreshold(0);
$("next-step").onclick = () => findStep(chosenClass()).take(chosenClass());
$("start-check").onclick = () => startCheck(chosenClass());
$("look-again").onclick = () => change("answer", { identity: current().identity }, "Looking…");
$("rename").onclick = () => {
  $("new-name").value = chosenClass().name;
  $("renaming").showModal();
  $("new-name").select();
};
$("keep-name").onclick = () => $("renaming").close();
onSubmit("renaming-form", async () => {
  const asked = { identity: current().identity, name: $("new-name").value };
  if (asked.name === chosenClass()?.name || (await change("rename", asked))) $("renaming").close();
});
$("remove").onclick = () => {
  const { identity, name } = chosenClass();
  if (confirm(`Remove the class “${name}” and its answers?`)) change("remove", { identity });
};
