// The grid of photographs, by mouse and by keyboard.

import { answerButtons, keyOf, KEYS, showAnswer } from "./answers.js";
import { $, element } from "./dom.js";
import * as outbox from "./outbox.js";

const grid = $("grid");
let name = null; // the class that answers are for
let actions = {};

export const tiles = () => [...grid.children];

function give(tile, answer) {
  tile.answered = true;
  outbox.give(name, tile.photo.key, answer);
}

function tileOf(photo) {
  const picture = element("img", { loading: "lazy", decoding: "async", alt: photo.name, src: `small/${photo.key}` });
  const bar = element("div", { className: "row" }, element("span", { className: "caption" }));
  const tile = element("div", { className: "tile", tabIndex: 0, photo }, picture, bar);
  tile.title = photo.copies > 1 ? `${photo.name} (${photo.copies} copies)` : photo.name;
  picture.onclick = () => actions.open(tile);
  if (name) bar.append(...answerButtons((answer) => give(tile, answer)));
  else bar.append(element("button", { onclick: () => actions.similar(photo.key) }, "Similar"));
  for (const button of bar.querySelectorAll("button")) button.tabIndex = -1;
  return tile;
}

export function paint() {
  for (const tile of tiles()) {
    const { key, score, tagged, answer } = tile.photo;
    const caption = score === undefined ? tile.photo.name.split(/[\\/]/).at(-1) : score.toFixed(2);
    tile.querySelector(".caption").textContent = tagged ? `✓ ${caption}` : caption;
    if (name) showAnswer(tile, outbox.answerTo(name, key, answer));
  }
}

export function show(photos, className) {
  name = className;
  grid.replaceChildren(...photos.map(tileOf));
  paint();
}

// A tile that the user is about to answer must not turn into another.
function isSpokenFor(tile) {
  if (!name) return false;
  return tile.answered ? outbox.isWaiting(name, tile.photo.key) : tile.matches(":hover, :focus-within");
}

// The same view after a change. What stays keeps its place, and what is new fills the gaps.
export function update(photos) {
  const unplaced = new Map(photos.map((photo) => [photo.key, photo]));
  const gaps = [];
  for (const tile of tiles()) {
    if (unplaced.has(tile.photo.key)) tile.photo = unplaced.get(tile.photo.key);
    else if (!isSpokenFor(tile)) gaps.push(tile);
    unplaced.delete(tile.photo.key);
  }
  const fresh = [...unplaced.values()].map(tileOf);
  for (const gap of gaps) {
    const focused = gap.matches(":focus-within");
    const heir = fresh[0] ?? gap.nextElementSibling ?? gap.previousElementSibling;
    gap.replaceWith(...fresh.splice(0, 1));
    if (focused) heir?.focus({ preventScroll: true });
  }
  grid.append(...fresh);
  paint();
}

export function onKey(event) {
  const key = keyOf(event);
  const all = tiles();
  const tile = document.activeElement.closest(".tile");
  const columns = getComputedStyle(grid).gridTemplateColumns.split(" ").length;
  const step = { arrowleft: -1, arrowright: 1, arrowup: -columns, arrowdown: columns }[key];
  if (step) {
    all[tile ? all.indexOf(tile) + step : 0]?.focus();
  } else if (tile && key === "enter") {
    actions.open(tile);
  } else if (tile && name && Object.hasOwn(KEYS, key) && !event.repeat) {
    give(tile, KEYS[key]);
    (tile.nextElementSibling ?? all[0]).focus();
  } else if (tile && key === "s") {
    actions.similar(tile.photo.key);
  } else {
    return;
  }
  event.preventDefault();
}

export function connect(handlers) {
  actions = handlers;
}
