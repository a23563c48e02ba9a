// The grid of photographs, by mouse and by keyboard.

import { answerButtons, keyOf, KEYS, showAnswer } from "./answers.js";
import { $, element } from "./dom.js";
import * as outbox from "./outbox.js";

const REACTION = 400; // milliseconds, within which an answer was meant for the tile that was there before

const grid = $("grid");
let name = null; // the class that answers are for
let actions = {};
let latest = []; // the photographs that the view has, which the tiles follow as soon as they may

export const tiles = () => [...grid.children];

// Whether it was taken.
function give(tile, answer) {
  if (performance.now() < tile.swappedIn + REACTION) return false;
  if (answer !== outbox.answerTo(name, tile.photo.key, tile.photo.answer)) {
    tile.answered = true;
    tile.photo = { ...tile.photo, answer, tagged: answer ?? tile.photo.tagged };
    outbox.give(name, tile.photo.key, answer);
  }
  return true;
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
  latest = photos;
  grid.replaceChildren(...photos.map(tileOf));
  paint();
}

// A tile that the user is about to answer must not turn into another.
function isSpokenFor(tile) {
  if (!name) return false;
  if (tile.matches(":hover")) return true;
  return tile.answered ? outbox.isWaiting(name, tile.photo.key) : tile.matches(":focus-within");
}

// What stays keeps its place, and what is new fills the gaps. Nothing closes up under the pointer.
function rearrange() {
  const unplaced = new Map(latest.map((photo) => [photo.key, photo]));
  const gaps = tiles().filter((tile) => !unplaced.delete(tile.photo.key) && !isSpokenFor(tile));
  const room = gaps.length + Math.max(0, latest.length - tiles().length);
  const fresh = [...unplaced.values()].slice(0, room).map(tileOf);
  for (const gap of grid.matches(":hover") ? gaps.slice(0, fresh.length) : gaps) {
    const focused = gap.matches(":focus-within");
    const heir = fresh[0] ?? gap.nextElementSibling ?? gap.previousElementSibling;
    if (fresh.length) heir.swappedIn = performance.now();
    gap.replaceWith(...fresh.splice(0, 1));
    if (focused) heir?.focus({ preventScroll: true });
  }
  grid.append(...fresh);
  paint();
}

// The same view after a change.
export function update(photos) {
  latest = photos;
  for (const tile of tiles()) tile.photo = photos.find((photo) => photo.key === tile.photo.key) ?? tile.photo;
  rearrange();
}

// While it still has another view's tiles, it takes no answer.
export function setBusy(busy) {
  grid.ariaBusy = busy;
  grid.inert = busy;
}

grid.onpointerout = () => requestAnimationFrame(rearrange);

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
    if (give(tile, KEYS[key])) (tile.nextElementSibling ?? all[0]).focus();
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
