// The first screen: the library's own keywords and suggested tags, each to be taken with a click.

import { call } from "./api.js";
import { $, complain, drawList, element, number, write } from "./dom.js";
import { current, go } from "./route.js";
import { change, state } from "./server.js";

const AT_FIRST = 12; // of each kind
const GROWTH = 2; // of the folder while it is indexed, after which they are loaded anew

const adopt = (keywords) => change("adopt", { keywords }, "Learning…");
const make = ([name]) => change("make", { name }, `Making ${name}…`);
const kinds = {
  keywords: { offers: [], most: AT_FIRST, take: adopt },
  suggestions: { offers: [], most: AT_FIRST, take: make },
};
const taking = new Set();

const isSame = (one, other) => one.toLowerCase() === other.toLowerCase();
const findClass = (name) => state.classes.find((own) => isSame(own.keyword, name) || isSame(own.name, name));
const listUntaken = () => kinds.keywords.offers.map((offer) => offer.name).filter((name) => !findClass(name));

// The branches of the user's tree, at any depth.
export function listBranches() {
  const levels = kinds.keywords.offers.map((offer) => offer.name.split("|"));
  return [...new Set(levels.flatMap((own) => own.slice(1).map((_, depth) => own.slice(0, depth + 1).join("|"))))];
}

async function take(kind, names) {
  if (names.some((name) => taking.has(name))) return;
  for (const name of names) taking.add(name);
  await kinds[kind].take(names);
  for (const name of names) taking.delete(name);
  paint();
}

// While the user is among the offers, those that are there keep their places.
async function loadKind(kind) {
  const own = kinds[kind];
  const version = state.reading.finished && state.readings;
  const isDue = version ? version !== own.version : state.photos >= GROWTH * (own.photos ?? 0);
  if (own.isLoading || !isDue) return;
  Object.assign(own, { isLoading: true, version, photos: state.photos });
  try {
    const { offers } = await call(kind);
    const held = $(kind).matches(":hover, :focus-within") ? own.offers.slice(0, own.most) : [];
    own.offers = [...new Map([...held, ...offers].map((offer) => [offer.name, offer])).values()];
  } catch (error) {
    if (error.passing) Object.assign(own, { version: null, photos: 0 });
    else complain(error);
  }
  own.isLoading = false;
  paint();
}

export function load() {
  if (!state.photos) return;
  loadKind("keywords");
  if (state.words) loadKind("suggestions");
}

function buildOffer(kind, { name }) {
  const onclick = (event) => {
    const made = findClass(name);
    if (!made) take(kind, [name]);
    else if (event.detail < 2) go({ identity: made.identity });
  };
  const parts = [element("img", { alt: "", loading: "lazy" }), element("span", {}, name), element("small")];
  return element("button", { className: "offer", title: name, onclick }, ...parts);
}

function fillOffer(button, { name, count, photo }) {
  const [picture, , note] = button.children;
  const made = findClass(name);
  if (!picture.src.endsWith(photo)) picture.src = `small/${photo}`;
  write(note, made ? `✓ tags ${number(made.tagged)}` : taking.has(name) ? "Taking…" : `${number(count)} · Take`);
  button.ariaLabel = made ? `Open the class ${made.name}` : `Take ${name}, with ${number(count)} photographs`;
  button.classList.toggle("taken", Boolean(made));
}

export function paint() {
  const { view, page } = current();
  $("for-all").hidden = view !== "all" || !state.photos;
  const first = state.words ? "search for it, or press" : "press";
  write($("how"), `To make a class of your own, ${first} “Similar” under a photograph.`);
  for (const [kind, own] of Object.entries(kinds)) {
    const shown = own.offers.slice(0, own.most);
    $(kind).hidden = !shown.length || page > 0;
    $(kind).querySelector(".more").hidden = shown.length === own.offers.length;
    const build = (offer) => buildOffer(kind, offer);
    drawList($(kind).querySelector(".offers"), shown, (offer) => offer.name, build, fillOffer);
  }
  $("take-all").hidden = listUntaken().length < 2;
}

for (const [kind, own] of Object.entries(kinds)) {
  $(kind).querySelector(".more").onclick = () => {
    const first = own.most;
    own.most += 3 * AT_FIRST;
    paint();
    $(kind).querySelector(".offers").children[first].focus();
  };
}
$("take-all").onclick = () => take("keywords", listUntaken());
