// One photograph, large, with its classes and where each was found.

import { answerButtons, keyOf, KEYS, showAnswer } from "./answers.js";
import { call, coalesced } from "./api.js";
import { $, complain, element, redraw } from "./dom.js";
import * as outbox from "./outbox.js";

const SHADE = 185; // the opacity, of 255, where the class is least

let photos = []; // as the grid had them when the viewer opened
let position = 0;
let name = null; // the class that is shown, and that the keys answer
let details = null;

const key = () => photos[position].key;

export const isOpen = () => $("viewer").open;

// The last picture stays on the screen until the next has come, and must not get its answer.
function give(className, answer) {
  if (!$("large").complete || details?.key !== key()) return false;
  const known = details.classes.find((own) => own.name === className)?.answer;
  if (answer !== outbox.answerTo(className, key(), known)) outbox.give(className, key(), answer);
  return true;
}

function classRow(own) {
  const label = element("button", { className: own.tagged ? "name tagged" : "name", title: own.name });
  label.append(own.tagged ? `✓ ${own.name}` : own.name);
  label.onclick = () => choose(own.name);
  const score = element("span", { className: "hint" }, own.score?.toFixed(2) ?? "…");
  const buttons = answerButtons((answer) => give(own.name, answer));
  return element("div", { className: "row", ariaCurrent: own.name === name }, label, score, ...buttons);
}

export function paint() {
  if (!isOpen()) return;
  const classes = details?.key === key() ? details.classes : [];
  redraw($("viewer-classes"), [classes, name], () => classes.map(classRow));
  classes.forEach((own, index) => {
    showAnswer($("viewer-classes").children[index], outbox.answerTo(own.name, key(), own.answer));
  });
  $("where-choice").hidden = !name;
  $("where-choice").lastElementChild.textContent = `Show where it is most like “${name}”`;
}

function shade(map) {
  const cells = new ImageData(map[0].length, map.length);
  map.flat().forEach((weight, index) => (cells.data[4 * index + 3] = SHADE * (1 - Math.sqrt(weight))));
  const coarse = new OffscreenCanvas(cells.width, cells.height);
  coarse.getContext("2d").putImageData(cells, 0, 0);
  const canvas = Object.assign($("where"), { width: $("large").naturalWidth, height: $("large").naturalHeight });
  const pen = Object.assign(canvas.getContext("2d"), { imageSmoothingQuality: "high" });
  pen.drawImage(coarse, 0, 0, canvas.width, canvas.height);
  canvas.hidden = false;
}

const drawWhere = coalesced(async () => {
  if (!(name && $("show-where").checked && $("large").complete && $("large").naturalWidth)) return;
  const asked = { photo: key(), name };
  const { map } = await call("where", asked);
  if (asked.photo === key() && asked.name === name && $("show-where").checked) shade(map);
});

function showWhere() {
  $("where").hidden = true;
  drawWhere().catch(complain);
}

function choose(className) {
  name = className;
  paint();
  showWhere();
}

export const refresh = coalesced(async () => {
  if (!isOpen()) return;
  details = await call("photo", { photo: key() });
  if (details.classes.some((own) => own.name === name)) paint();
  else choose(details.classes.find((own) => own.tagged)?.name ?? null);
});

function go(to) {
  if (!photos[to]) return;
  position = to;
  $("where").hidden = true;
  $("no-large").hidden = true;
  $("large").src = `large/${key()}`;
  $("viewer-name").textContent = photos[to].name;
  $("before").disabled = to === 0;
  $("after").disabled = to === photos.length - 1;
  paint();
  refresh().catch(complain);
}

export function open(shown, at, className, similar) {
  photos = shown;
  name = className;
  $("viewer-similar").onclick = () => {
    $("viewer").close();
    similar(key());
  };
  $("viewer").showModal();
  go(at);
}

export function onKey(event) {
  const pressed = keyOf(event);
  if (pressed === "arrowleft") go(position - 1);
  if (pressed === "arrowright") go(position + 1);
  if (pressed === "w") $("show-where").click();
  if (name && Object.hasOwn(KEYS, pressed) && !event.repeat && give(name, KEYS[pressed])) go(position + 1);
}

$("before").onclick = () => go(position - 1);
$("after").onclick = () => go(position + 1);
$("show-where").onchange = showWhere;
$("large").onload = showWhere;
$("large").onerror = () => ($("no-large").hidden = false);
