// The dialog that writes tags: a choice for each class, a preview of what would change, and the writing.

import { $, counted, drawList, drawTexts, element, number, write } from "./dom.js";
import { listBranches } from "./offers.js";
import { change, state, trouble } from "./server.js";
import { abridgePrecision } from "./standing.js";

const CHOICES = { write: "Write", leave: "Leave as is", remove: "Take out" };
const WORDS = {
  new: ["to make", "made"],
  changed: ["to change", "changed"],
  deleted: ["to delete, since ddp made them and they have no tag left", "deleted"],
  unchanged: ["need nothing", "needed nothing"],
  skipped: ["cannot be done", "could not be done"],
};

let previewed = null; // the state and the choices for which a preview was last asked
let starting = 0; // runs that the server has not begun yet
let isRefused = false;

// The browser remembers them for the next time.
const slot = () => `ddp-choices ${state.identity}`;
const readChoices = () => JSON.parse(localStorage.getItem(slot())) ?? {};

async function start(what) {
  starting += 1;
  isRefused = !(await change(what, { choices: readChoices() }, ""));
  starting -= 1;
  if (isRefused && what === "write-sidecars") previewed = null;
  paint();
}

function describeStatus(run) {
  if (trouble) return trouble;
  if (isRefused && !starting) return "Nothing was counted. Close this, and try again.";
  if (!run?.finished) return run && !run.dry_run ? "Writing…" : "Counting what would change…";
  if (run.done < run.total) return `It stopped after ${counted(run.done, "photograph")}. ${state.failure ?? ""}`;
  if (!run.dry_run) return "Done. Now let your photo manager read the sidecars.";
  const isPartial = !state.reading.finished || state.failure || run.total < state.photos;
  return isPartial ? `Only ${counted(run.total, "photograph")} are ready so far. The others are left alone.` : "";
}

function describeChange([, added, removed] = []) {
  const parts = [added && `adds ${number(added)}`, removed && `removes ${number(removed)}`];
  return parts.filter(Boolean).join(", ") || "no change";
}

function buildRow({ identity }) {
  const options = Object.entries(CHOICES).map(([value, text]) => element("option", { value }, text));
  const choice = element("select", {}, ...options);
  const keyword = element("input", { maxLength: 300, autocomplete: "off" });
  keyword.setAttribute("list", "branches");
  keyword.onfocus = () => {
    const places = listBranches().map((branch) => `${branch}|${keyword.value.split("|").at(-1)}`);
    drawList($("branches"), places, String, (value) => element("option", { value }));
  };
  keyword.onchange = async () => {
    await change("keyword", { identity, name: keyword.value.trim() });
    keyword.shown = null;
    paint();
  };
  choice.onchange = () => {
    localStorage.setItem(slot(), JSON.stringify({ ...readChoices(), [identity]: choice.value }));
    paint();
  };
  const label = element("span", {}, element("b"), " ", element("small"));
  return element("div", { className: "choice" }, label, choice, keyword, element("small"));
}

function fillRow(row, own, run) {
  const [label, choice, keyword, effect] = row.children;
  write(label.firstChild, own.name);
  write(label.lastChild, abridgePrecision(own.standing));
  const chosen = readChoices()[own.identity] ?? "write";
  if (choice.shown !== chosen) choice.value = choice.shown = chosen;
  if (keyword.shown !== own.keyword) keyword.value = keyword.shown = own.keyword;
  choice.ariaLabel = `The tags of ${own.name}`;
  keyword.ariaLabel = `The keyword for ${own.name}`;
  write(effect, run?.finished ? describeChange(run.tags.find(([tag]) => tag === own.keyword)) : "…");
}

function keepPreviewCurrent() {
  const wanted = JSON.stringify([state.version, state.readings, state.reading.finished, readChoices()]);
  const isWriting = state.sidecars?.dry_run === false && !state.sidecars.finished;
  if (trouble) {
    previewed = null;
  } else if (wanted !== previewed && !isWriting) {
    previewed = wanted;
    start("preview-sidecars");
  }
}

export function paint() {
  if (!$("sidecars").open) return;
  keepPreviewCurrent();
  const run = starting || isRefused || trouble ? null : state.sidecars;
  const counts = run?.finished ? run.counts : {};
  const changes = counts.new + counts.changed + counts.deleted;
  drawList($("choices"), state.classes, (own) => own.identity, buildRow, (row, own) => fillRow(row, own, run));
  const former = (run?.tags ?? []).filter(([tag]) => !state.classes.some((own) => own.keyword === tag));
  drawTexts($("former"), former.map((own) => `“${own[0]}” is no class's keyword any more: ${describeChange(own)}`));
  write($("sidecars-status"), describeStatus(run));
  $("sidecars-progress").hidden = Boolean(run?.finished || trouble || (isRefused && !starting));
  $("sidecars-progress").value = run?.total ? run.done / run.total : 0;
  const kinds = Object.keys(WORDS).filter((kind) => counts[kind]);
  const totals = kinds.map((kind) => `${number(counts[kind])} ${WORDS[kind][run.dry_run ? 0 : 1]}`);
  write($("sidecars-counts"), totals.length ? `Sidecars: ${totals.join("; ")}.` : "");
  drawTexts($("sidecars-problems"), run?.finished ? run.problems : []);
  const isReady = run?.finished && run.dry_run;
  $("write-sidecars").disabled = !(isReady && changes);
  write($("write-sidecars"), !isReady ? "Write" : changes ? `Write ${counted(changes, "sidecar")}` : "Nothing to write");
}

export function open() {
  previewed = null;
  $("sidecars").showModal();
  paint();
}

$("open-sidecars").onclick = open;
$("write-sidecars").onclick = () => {
  $("close-sidecars").focus();
  start("write-sidecars");
  paint();
};
