// Every part of the page is painted from two things: the address, and what the server last said.

import { keyOf } from "./answers.js";
import { pause } from "./api.js";
import * as classes from "./classes.js";
import { $, counted, dismiss, notify, write } from "./dom.js";
import * as folder from "./folder.js";
import * as grid from "./grid.js";
import * as offers from "./offers.js";
import * as outbox from "./outbox.js";
import * as results from "./results.js";
import { current, link, watch } from "./route.js";
import * as search from "./search.js";
import { chosenClass, connect, refresh, state, trouble, working } from "./server.js";
import * as sidecars from "./sidecars.js";
import * as undo from "./undo.js";
import * as viewer from "./viewer.js";

const POLL = 1000; // milliseconds

function paintStatus() {
  const unsaved = outbox.waiting().length;
  const kept = unsaved ? ` This browser keeps ${counted(unsaved, "answer")}, to save as soon as it can.` : "";
  const problem = trouble ?? (unsaved ? outbox.obstacle : null);
  notify($("trouble"), problem ? problem + kept : state?.failure);
  write($("saving"), working || (outbox.isBusy() ? "Saving…" : state?.undo ? "Saved" : ""));
  $("open-sidecars").disabled = !state?.photos;
}

function paint() {
  paintStatus();
  if (!state) return;
  document.title = `${chosenClass()?.name ?? state.folder} · ddp review`;
  write($("folder"), state.folder);
  write($("model"), state.model);
  $("detail").hidden = !state.detail;
  for (const part of [folder, undo, classes, offers, search, results, viewer, sidecars]) part.paint();
}

// The address of a class that is gone stays, so that the page is back at the class as soon as the class is.
async function loadView() {
  offers.load();
  await results.load();
  await viewer.load();
}

// Of the view, apart from what changes within it.
const findPlace = () => link({ ...current(), photo: null, shift: null, nearest: false });
let place = findPlace();

watch(() => {
  if (findPlace() !== place) scrollTo(0, 0);
  place = findPlace();
  paint();
  if (!results.isLoaded()) refresh();
});

function takeStep(kind, byKey) {
  undo.step(kind, { byKey, onStep: viewer.isOpen() ? viewer.returnTo : grid.focusWhenShown });
}

$("undo").onclick = () => takeStep("undo", false);
$("redo").onclick = () => takeStep("redo", false);
$("skip").onclick = () => document.querySelector("main").focus();
addEventListener("click", dismiss, { capture: true });
addEventListener("keydown", (event) => {
  if (event.key !== "Shift") dismiss();
  if (document.querySelector("dialog[open]") && !viewer.isOpen()) return;
  if (keyOf(event) !== "z") (viewer.isOpen() ? viewer : grid).onKey(event);
  else if (!event.repeat) takeStep(event.shiftKey ? "redo" : "undo", true);
});

connect(paint, loadView);
await refresh();
for (;;) {
  await pause(state?.sidecars?.finished === false ? POLL / 4 : POLL);
  if (!document.hidden) await refresh();
}
