// Loading the view's page of photographs, and what is said around it.

import { call } from "./api.js";
import { $, counted, notify, number, write } from "./dom.js";
import * as grid from "./grid.js";
import { amend, current, go, link } from "./route.js";
import { chosenClass, state } from "./server.js";

const GROWTH = 1.2; // of the folder while it is indexed, after which the page is loaded anew
const EMPTY = {
  tagged: "No photograph has this tag. Answer some under “Worth an answer”, or lower the threshold.",
  questions: "Every photograph has an answer.",
  check: "No check is under way.",
  answered: "No answers yet. “Worth an answer” has the photographs that would help most.",
};

let loaded = {}; // the page that the grid has, and the request and the state that gave it

const describeRequest = () => link({ ...current(), photo: null });

export const isLoaded = () => loaded.request === describeRequest();

export function forget() {
  loaded = {};
}

export async function load() {
  const route = current();
  const request = describeRequest();
  const scored = chosenClass()?.scored ?? state.photos;
  const version = `${state.version} ${state.readings} ${state.reading.finished}`;
  const isGrowing = !state.reading.finished || scored < state.photos;
  const isEnough = scored === loaded.scored || (isGrowing && scored < GROWTH * loaded.scored);
  const isSameView = isLoaded();
  if (isSameView && version === loaded.version && isEnough) return;
  const { view, text, like, shift } = route;
  const asked = { view, text, like, shift, page: route.page, identity: route.identity ?? "" };
  const page = await call("grid", { ...asked, shown: isSameView ? grid.listShown() : [] }).catch((error) => {
    if (error.passing && state.photos && state.reading.finished) throw error; // the tiles stay, and take answers
    return { photos: [], total: 0, error: error.message };
  });
  if (request !== describeRequest()) return;
  const photos = page.found === false && !route.nearest ? [] : page.photos;
  if (isSameView && photos === page.photos && !page.error) grid.update(photos, page.gone);
  else grid.show(photos, route);
  loaded = { request, version, scored, page };
  grid.setBusy(false);
  grid.deliverFocus();
}

function describeEmpty(route, own) {
  if (!state.photos) {
    const none = "This folder has no photograph that ddp can read. Any that you add will show here.";
    return state.reading.finished ? none : "Waiting for the first photographs…";
  }
  return own?.scored < state.photos ? "Scoring the photographs…" : EMPTY[route.view];
}

function describeEffect(route, page, own) {
  if ((route.shift ?? own.shift) === own.shift) return "Move the slider to see which photographs would change.";
  if (!page.total) return "No photograph would change.";
  const verb = page.tagged > own.tagged ? "gain" : "lose";
  const totals = `from ${number(own.tagged)} tagged to ${number(page.tagged)}`;
  return `${counted(page.total, "photograph")} would ${verb} the tag: ${totals}.`;
}

export function paint() {
  grid.setBusy(!isLoaded());
  grid.paint();
  if (!isLoaded()) return;
  const route = current();
  const own = chosenClass();
  const { page } = loaded;
  const isWithheld = page.found === false && !route.nearest;
  const first = page.page * page.size;
  const last = first + page.photos.length;
  notify($("empty"), page.total ? "" : (page.error ?? describeEmpty(route, own)));
  $("absent").hidden = page.found !== false;
  $("show-nearest").hidden = !isWithheld;
  $("only-nearest").hidden = isWithheld;
  $("figures").hidden = isWithheld || !page.total;
  $("sort").hidden = grid.isInOrder() || !["search", "tagged"].includes(route.view);
  $("pages").hidden = isWithheld || !(page.total > page.size);
  write($("range"), `${number(first + 1)}–${number(last)} of ${number(page.total)}`);
  $("previous").disabled = !page.page;
  $("next").disabled = last >= page.total;
  if (own && route.view === "threshold") write($("effect"), describeEffect(route, page, own));
}

function turnPage(step) {
  grid.focusWhenShown();
  go({ ...current(), page: loaded.page.page + step });
}

$("previous").onclick = () => turnPage(-1);
$("next").onclick = () => turnPage(1);
$("sort").onclick = () => {
  grid.sort();
  paint();
};
$("show-nearest").onclick = () => {
  grid.focusWhenShown();
  amend({ nearest: true });
};
