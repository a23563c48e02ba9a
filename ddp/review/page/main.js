// Keeps the page in step with the server, and carries out the user's commands.

import { keyOf } from "./answers.js";
import { call, coalesced, pause } from "./api.js";
import { $, complain, counted, dismiss } from "./dom.js";
import * as grid from "./grid.js";
import * as outbox from "./outbox.js";
import * as panels from "./panels.js";
import { current, go, link } from "./route.js";
import * as sidecars from "./sidecars.js";
import * as viewer from "./viewer.js";

const POLL = 1000; // milliseconds
const GROWTH = 1.2; // of the folder while it is indexed, after which the grid is drawn anew

let state = null;
let trouble = null; // why the state cannot be had
let working = null; // what a command is doing
let saves = 0; // of answers
let shown = { request: null }; // what the grid has, and from which state

const chosenClass = () => state?.classes.find((own) => own.name === current().name);

function paint() {
  const unsaved = outbox.waiting().length;
  const kept = unsaved ? ` This browser keeps ${counted(unsaved, "answer")}, to save as soon as it can.` : "";
  const problem = trouble ?? (unsaved ? outbox.obstacle : null);
  $("trouble").textContent = problem ? problem + kept : (state?.failure ?? "");
  $("trouble").hidden = !$("trouble").textContent;
  $("saving").textContent = working ?? (outbox.isBusy() ? "Saving…" : state?.undo ? "Saved" : "");
  $("make").inert = working !== null;
  $("open-sidecars").disabled = working !== null || !state?.photos;
  if (!state) return;
  panels.paint(state, current());
  sidecars.paint(state);
  grid.paint();
  viewer.paint();
}

function isUpToDate(request, version, scored) {
  const final = state.reading.finished && scored === state.photos;
  const enough = scored === shown.scored || (!final && scored < GROWTH * shown.scored);
  return request === shown.request && version === shown.version && enough;
}

async function loadGrid() {
  const route = current();
  const asked = { ...route, name: route.name ?? "", shift: route.view === "threshold" ? Number($("shift").value) : 0 };
  const request = JSON.stringify(asked);
  const scored = chosenClass()?.scored ?? state.photos;
  const version = `${state.version} ${saves} ${state.reading.finished}`;
  if (isUpToDate(request, version, scored)) return grid.setBusy(false);
  const sameView = request === shown.request && (route.name || scored === shown.scored);
  if (request !== shown.request) grid.setBusy(true);
  try {
    const page = await call("grid", { ...asked, shown: sameView ? grid.tiles().map((tile) => tile.photo.key) : [] });
    if (sameView) grid.update(page.photos);
    else grid.show(page.photos, route.name);
    panels.paintPage(state, route, page);
    shown = { request, version, scored };
  } catch (error) {
    grid.show([], null);
    panels.say(error.message);
    shown = { request: null };
  }
  if (link(route) === link(current())) grid.setBusy(false);
}

const refresh = coalesced(async () => {
  try {
    const before = state;
    state = await call("state");
    trouble = null;
    if (!before) outbox.open(state.identity, paint, onSaved);
    if (current().name && !chosenClass() && !working) location.replace("#");
    if (chosenClass()?.shift !== before?.classes.find((own) => own.name === current().name)?.shift) resetSlider();
    paint();
    await loadGrid();
    if (state.version !== before?.version) await viewer.refresh();
  } catch (error) {
    trouble = error.message;
  }
  paint();
});

function onSaved() {
  saves += 1;
  return refresh();
}

// Whether it was done. It follows the answers that were given before it.
async function change(what, asked = {}, doing = "Saving…", next = null) {
  if (working !== null) return false;
  working = doing;
  paint();
  try {
    await outbox.flush();
    await call(`change/${what}`, { version: state.version, ...asked });
    await refresh();
    if (next) go(next);
    return true;
  } catch (error) {
    complain(error);
    return false;
  } finally {
    working = null;
    paint();
  }
}

function resetSlider() {
  $("shift").value = chosenClass()?.shift ?? 0;
}

function similar(key) {
  const { view, text, like } = current();
  go(view === "search" ? { text, like: [...new Set([...like, key])] } : { like: [key] });
}

function onRoute() {
  const { text, view } = current();
  $("words").value = text ?? "";
  if (text || view !== "search") $("make-name").value = text ?? "";
  grid.setBusy(true);
  resetSlider();
  scrollTo(0, 0);
  paint();
  refresh();
}

// As the server spells it.
const cleanName = (name) => name.normalize("NFC").trim().replace(/\s+/g, " ");

function onSubmit(id, handler) {
  $(id).onsubmit = (event) => {
    event.preventDefault();
    handler();
  };
}

onSubmit("search", () => {
  $("words").blur();
  go({ text: $("words").value.trim(), like: current().like });
});
onSubmit("make", () => {
  const name = cleanName($("make-name").value);
  change("make", { name, text: current().text, like: current().like }, "Making the class…", { name });
});
onSubmit("renaming-form", async () => {
  const { name, view } = current();
  const next = { name: cleanName($("new-name").value), view };
  if (next.name === name || (await change("rename", { name, new_name: next.name }, "Saving…", next))) {
    $("renaming").close();
  }
});
$("rename").onclick = () => {
  $("new-name").value = current().name;
  $("renaming").showModal();
  $("new-name").select();
};
$("keep-name").onclick = () => $("renaming").close();
$("remove").onclick = () => {
  const { name } = current();
  if (confirm(`Remove the class “${name}” and its answers?`)) change("remove", { name }, "Saving…", {});
};
$("undo").onclick = () => change("undo");
$("look-again").onclick = () => change("answer", { name: current().name }, "Looking…");
$("shift").oninput = refresh;
$("apply").onclick = () => change("threshold", { name: current().name, shift: Number($("shift").value) });
$("own-threshold").onclick = () => change("threshold", { name: current().name, shift: 0 });

grid.connect({
  similar,
  open: (tile) => viewer.open(grid.tiles().map((own) => own.photo), grid.tiles().indexOf(tile), current().name, similar),
});
sidecars.connect((what) => change(what, {}, ""), paint);

addEventListener("hashchange", onRoute);
addEventListener("click", dismiss, { capture: true });
addEventListener("keydown", (event) => {
  if (viewer.isOpen()) return viewer.onKey(event);
  if (document.querySelector("dialog[open]")) return;
  if (keyOf(event) === "z" && !event.repeat && (state?.undo || outbox.waiting().length)) change("undo");
  else grid.onKey(event);
});

onRoute();
for (;;) {
  await pause(state?.sidecars?.finished === false ? POLL / 4 : POLL);
  if (!document.hidden) await refresh();
}
