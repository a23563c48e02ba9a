// The grid of photographs, by mouse and by keyboard. A tile keeps its place and the focus for as long as it can.

import { answerButtons, keyOf, KEYS, showAnswer } from "./answers.js";
import { $, element, write } from "./dom.js";
import * as outbox from "./outbox.js";
import { current, go, showSimilar } from "./route.js";

const REACTION = 400; // milliseconds, within which an answer was meant for the tile that was there before
const FIRST = "first";

const grid = $("grid");
let identity = null; // of the class that answers are for
let isBlind = false; // in a check, where a score would sway the answer
let latest = []; // the photographs that the view has, which the tiles follow as soon as they may
let visited = null; // the tile by which the Tab key enters the grid
let awaited = null; // the key of a photograph that gets the focus once it is there, or FIRST

const tiles = () => [...grid.children];
const findTile = (key) => tiles().find((tile) => tile.photo.key === key);

export const listPhotos = () => tiles().map((tile) => tile.photo);

export const listShown = () => [awaited, ...listPhotos().map((own) => own.key)].filter((key) => key && key !== FIRST);

export const isInOrder = () => tiles().every((tile, index) => tile.photo.key === latest[index]?.key);

// Whether it was taken.
function give(tile, answer) {
  if (performance.now() < tile.swappedIn + REACTION) return false;
  if (answer !== outbox.answerTo(identity, tile.photo.key, tile.photo.answer)) {
    tile.answered = true;
    tile.photo = { ...tile.photo, answer, tagged: answer ?? tile.photo.tagged };
    outbox.give(identity, tile.photo.key, answer);
  }
  return true;
}

const open = (tile) => go({ ...current(), photo: tile.photo.key });

function buildTile(photo) {
  const picture = element("img", { loading: "lazy", decoding: "async", alt: "", src: `small/${photo.key}` });
  const bar = element("div", { className: "row" }, element("span", { className: "caption" }));
  const tile = element("div", { className: "tile", role: "group", tabIndex: -1, photo }, picture, bar);
  picture.onclick = () => open(tile);
  const similar = { onclick: () => showSimilar(photo.key), ariaLabel: `Similar to ${photo.name}` };
  bar.append(...(identity ? answerButtons((answer) => give(tile, answer)) : [element("button", similar, "Similar")]));
  for (const button of bar.querySelectorAll("button")) button.tabIndex = -1;
  return tile;
}

export function paint() {
  if (!visited?.isConnected) visited = grid.firstElementChild;
  for (const tile of tiles()) {
    const { key, name, copies, score, tagged } = tile.photo;
    const answer = identity && outbox.answerTo(identity, key, tile.photo.answer);
    const figure = isBlind ? undefined : score?.toFixed(2);
    write(tile.querySelector(".caption"), figure ? `${tagged ? "✓ " : ""}${figure}` : name.split(/[\\/]/).at(-1));
    tile.title = copies > 1 ? `${name} (${copies} copies)` : name;
    const said = { true: "answered Yes", false: "answered No" }[answer];
    tile.ariaLabel = [name, figure && `score ${figure}`, figure && tagged && "tagged", said].filter(Boolean).join(", ");
    tile.tabIndex = tile === visited ? 0 : -1;
    if (identity) showAnswer(tile, answer, name);
  }
}

// Or the tile at `place`, if that photograph has gone.
export function focus(key, place = 0) {
  (findTile(key) ?? tiles()[place] ?? grid.lastElementChild)?.focus();
}

export function focusWhenShown(key = FIRST) {
  awaited = key;
}

export function deliverFocus() {
  if (awaited) (awaited === FIRST ? grid.firstElementChild : findTile(awaited))?.focus();
  awaited = null;
}

export function show(photos, route) {
  identity = route.identity;
  isBlind = route.view === "check";
  latest = photos;
  grid.replaceChildren(...photos.map(buildTile));
  $("end").hidden = true;
  paint();
}

export function sort() {
  show(latest, current());
  focus();
}

// A tile that the user is about to answer must not turn into another.
function isSpokenFor(tile) {
  if (tile.photo.isGone) return false;
  if (tile.matches(":hover")) return true;
  return tile.answered ? outbox.isWaiting(identity, tile.photo.key) : tile.matches(":focus-within");
}

// What stays keeps its place, and what is new fills the gaps. Nothing closes up under the pointer.
function rearrange() {
  const unplaced = new Map(latest.map((photo) => [photo.key, photo]));
  const gaps = tiles().filter((tile) => !unplaced.delete(tile.photo.key) && !isSpokenFor(tile));
  const room = gaps.length + Math.max(0, latest.length - tiles().length);
  const fresh = [...unplaced.values()].slice(0, room).map(buildTile);
  for (const gap of identity && grid.matches(":hover") ? gaps.slice(0, fresh.length) : gaps) {
    const focused = gap.matches(":focus-within");
    const heir = fresh[0] ?? gap.nextElementSibling ?? gap.previousElementSibling;
    if (fresh.length) heir.swappedIn = performance.now();
    gap.replaceWith(...fresh.splice(0, 1));
    if (focused) heir?.focus({ preventScroll: true });
  }
  grid.append(...fresh);
  paint();
}

// The same view after a change. `gone` has the keys of those that have left the folder.
export function update(photos, gone) {
  latest = photos;
  for (const tile of tiles()) {
    const { key } = tile.photo;
    tile.photo = photos.find((photo) => photo.key === key) ?? { ...tile.photo, isGone: gone.includes(key) };
  }
  rearrange();
}

// While it still has another view's tiles, it takes no answer.
export function setBusy(busy) {
  grid.ariaBusy = busy;
  grid.inert = busy;
}

// Past the last tile, where one key too many answers nothing.
export function focusEnd() {
  $("end").hidden = false;
  $("end").focus();
}

function move(tile, step) {
  const all = tiles();
  if (tile) return all[all.indexOf(tile) + step]?.focus();
  if (document.activeElement !== $("end")) return visited?.focus();
  (step < 0 ? all.at(-1) : (all.find((own) => own.dataset.answer === "null") ?? all[0]))?.focus();
}

function answerAndGoOn(tile, answer) {
  if (!give(tile, answer)) return;
  if (tile.nextElementSibling) tile.nextElementSibling.focus();
  else focusEnd();
}

export function onKey(event) {
  const key = keyOf(event);
  const tile = document.activeElement.closest(".tile");
  const columns = getComputedStyle(grid).gridTemplateColumns.split(" ").length;
  const step = { arrowleft: -1, arrowright: 1, arrowup: -columns, arrowdown: columns }[key];
  if (step) move(tile, step);
  else if (tile && key === "enter") open(tile);
  else if (tile && identity && Object.hasOwn(KEYS, key) && !event.repeat) answerAndGoOn(tile, KEYS[key]);
  else if (tile && key === "s") showSimilar(tile.photo.key);
  else return;
  event.preventDefault();
}

grid.onpointerout = () => requestAnimationFrame(rearrange);
grid.addEventListener("focusin", (event) => {
  visited = event.target.closest(".tile");
  $("end").hidden = true;
  paint();
});
