// The photograph that the address names, large, with its classes and where each was found.

import { answerButtons, keyOf, KEYS, showAnswer } from "./answers.js";
import { call, coalesced } from "./api.js";
import { $, complain, drawList, element, notify, write } from "./dom.js";
import * as grid from "./grid.js";
import * as outbox from "./outbox.js";
import { isLoaded } from "./results.js";
import { amend, current, showSimilar } from "./route.js";
import { state } from "./server.js";

const SHADE = 185; // the opacity, of 255, where the class is least

let keys = []; // as the grid had them when the viewer opened
let key = null; // of the photograph on the screen
let identity = null; // of the class that is shown, and that the keys answer
let details = null; // of a photograph, with the version of the model that gave them
let isAwaited = false;

const isCheck = () => current().view === "check";
const listClasses = () => (details?.key === key ? details.classes : []);
const findName = () => state.classes.find((own) => own.identity === identity)?.name;
const close = () => amend({ photo: null });

export const isOpen = () => $("viewer").open;

export const returnTo = (photo) => amend({ photo });

// On the grid's first photograph.
export function openWhenShown() {
  isAwaited = true;
}

// The last picture stays on the screen until the next has come, and must not get its answer.
function give(answered, answer) {
  if (!$("large").complete) return false;
  const known = listClasses().find((own) => own.identity === answered);
  if (!known || answer !== outbox.answerTo(answered, key, known.answer)) outbox.give(answered, key, answer);
  return true;
}

function move(step) {
  const next = keys[keys.indexOf(key) + step];
  if (next) amend({ photo: next });
  return next;
}

function answerAndGoOn(answer) {
  if (!give(identity, answer) || move(1)) return;
  close();
  if (isCheck()) $("standing").focus();
  else grid.focusEnd();
}

function buildRow(own) {
  const label = element("button", { className: "name", onclick: () => choose(own.identity) });
  const buttons = answerButtons((answer) => give(own.identity, answer));
  return element("div", { className: "row" }, label, element("span", { className: "hint" }), ...buttons);
}

function fillRow(row, own) {
  const [label, score] = row.children;
  write(label, own.tagged ? `✓ ${own.name}` : own.name);
  write(score, own.score?.toFixed(2) ?? "…");
  label.classList.toggle("tagged", Boolean(own.tagged));
  row.ariaCurrent = own.identity === identity;
  showAnswer(row, outbox.answerTo(own.identity, key, own.answer), own.name);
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

const wantsWhere = () => key && findName() && !isCheck() && $("show-where").checked;

const drawWhere = coalesced(async () => {
  if (!(wantsWhere() && $("large").complete && $("large").naturalWidth)) return;
  const asked = { photo: key, identity };
  const { map } = await call("where", asked);
  if (asked.photo === key && asked.identity === identity && wantsWhere()) shade(map);
});

function showWhere() {
  $("where").hidden = true;
  drawWhere().catch(complain);
}

function choose(chosen) {
  identity = chosen;
  paint();
  showWhere();
}

export const load = coalesced(async () => {
  const { version } = state;
  if (!key || (details?.key === key && details.version === version)) return;
  const asked = key;
  const missing = (error) => (error.passing ? null : { key: asked, name: error.message, classes: [] });
  const found = await call("photo", { photo: asked }).catch(missing);
  details = found && { ...found, version };
  if (findName()) paint();
  else choose(listClasses().find((own) => own.tagged)?.identity ?? null);
});

// It opens, moves and closes as the address says.
function follow() {
  if (isAwaited && isLoaded()) {
    isAwaited = false;
    amend({ photo: grid.listPhotos()[0]?.key });
  }
  const wanted = isLoaded() ? current().photo : null;
  if (wanted === key) return;
  const last = key;
  key = wanted;
  if (!key) {
    $("viewer").close();
    return grid.focus(last, keys.indexOf(last));
  }
  if (!last) {
    keys = grid.listPhotos().map((photo) => photo.key);
    identity = current().identity;
    $("viewer").showModal();
  }
  $("where").hidden = true;
  $("no-large").hidden = true;
  $("large").src = `large/${key}`;
  load();
}

export function paint() {
  follow();
  if (!key) return;
  const name = findName();
  const known = listClasses().find((own) => own.identity === identity)?.answer;
  const position = keys.indexOf(key);
  write($("position"), position < 0 ? "" : `${position + 1} of ${keys.length}`);
  $("before").ariaDisabled = position <= 0;
  $("after").ariaDisabled = position === keys.length - 1;
  $("question").hidden = !name;
  write($("question").firstElementChild, `Does it show “${name}”?`);
  showAnswer($("question"), outbox.answerTo(identity, key, known), name);
  notify($("viewer-trouble"), $("trouble").textContent);
  $("where-choice").hidden = !name || isCheck();
  write($("where-choice").lastElementChild, `Show where it is most like “${name}”`);
  $("viewer-classes").inert = details?.key !== key;
  if (details?.key !== key) return;
  $("large").alt = details.name;
  write($("viewer-name"), details.name);
  drawList($("viewer-classes"), isCheck() ? [] : details.classes, (own) => own.identity, buildRow, fillRow);
}

export function onKey(event) {
  const pressed = keyOf(event);
  if (pressed === "escape") close();
  else if (pressed === "arrowleft") move(-1);
  else if (pressed === "arrowright") move(1);
  else if (pressed === "w") $("show-where").click();
  else if (pressed === "s") showSimilar(key);
  else if (findName() && Object.hasOwn(KEYS, pressed) && !event.repeat) answerAndGoOn(KEYS[pressed]);
  else return;
  event.preventDefault();
}

$("question").append(...answerButtons((answer) => (isCheck() ? answerAndGoOn(answer) : give(identity, answer))));
$("before").onclick = () => move(-1);
$("after").onclick = () => move(1);
$("close-viewer").onclick = close;
$("viewer").onclose = () => key && !isOpen() && close();
$("viewer-similar").onclick = () => showSimilar(key);
$("show-where").onchange = showWhere;
$("large").onload = showWhere;
$("large").onerror = () => ($("no-large").hidden = false);
