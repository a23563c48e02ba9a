// All that surrounds the grid, drawn from the server's state.

import { $, counted, element, listItems, number, redraw } from "./dom.js";
import { go, link } from "./route.js";

const EMPTY = {
  tagged: "No photograph has this tag. Answer some under “Worth an answer”, or lower the threshold.",
  questions: "Every photograph has an answer.",
  answered: "No answers yet. “Worth an answer” has the photographs that would help most.",
};

function paintReading({ reading, unreadable }) {
  const [text, bar] = $("reading").children;
  $("reading").hidden = reading.finished;
  if (reading.total === null) {
    text.textContent = "Looking through the folder…";
  } else {
    text.textContent = `Indexing: ${number(reading.done)} of ${number(reading.total)}. You can work with these already.`;
    bar.value = reading.done / Math.max(reading.total, 1);
  }
  const [summary, list] = $("unreadable").children;
  $("unreadable").hidden = !unreadable.count;
  summary.textContent = `${counted(unreadable.count, "file")} cannot be read`;
  redraw(list, unreadable.listed, () => listItems(unreadable.listed));
}

function paintClasses(state, route) {
  $("photos").textContent = number(state.photos);
  $("all").ariaCurrent = route.view === "all";
  const names = state.classes.map((own) => own.name);
  const entry = (name) => element("a", { href: link({ name }), title: name }, element("span", {}, name), element("b"));
  redraw($("classes"), names, () => names.map(entry));
  state.classes.forEach((own, index) => {
    const anchor = $("classes").children[index];
    anchor.ariaCurrent = own.name === route.name;
    anchor.lastChild.textContent = number(own.tagged) + (own.scored < state.photos ? "…" : "");
  });
}

function paintSearch(route) {
  const words = route.text ? `“${route.text}”` : "";
  $("query").textContent = route.like.length ? (words ? `${words}, and like` : "Like") : words;
  const chip = (key) => {
    const onclick = () => go({ ...route, page: 0, like: route.like.filter((other) => other !== key) });
    return element("button", { title: "Leave this example out", onclick }, element("img", { src: `small/${key}` }), "×");
  };
  redraw($("likes"), route, () => route.like.map(chip));
}

function paintClass(own, route) {
  $("class-name").textContent = own.name;
  $("evidence").textContent = `Known by ${own.evidence}.`;
  $("lacking").hidden = !own.lacking;
  $("tagged").textContent = number(own.tagged);
  $("answered").textContent = number(own.answered);
  for (const tab of $("tabs").children) {
    tab.href = link({ name: own.name, view: tab.dataset.view });
    tab.ariaCurrent = tab.dataset.view === route.view;
  }
  $("for-threshold").hidden = route.view !== "threshold";
  $("apply").disabled = Number($("shift").value) === own.shift;
  $("own-threshold").disabled = !own.shift;
}

export function paint(state, route) {
  const own = state.classes.find((other) => other.name === route.name);
  document.title = `${own?.name ?? state.folder} · ddp review`;
  $("folder").textContent = state.folder;
  $("model").textContent = state.model;
  $("search").hidden = !state.words;
  const first = state.words ? "Search for something, or press" : "This backbone knows no words. Press";
  $("how").textContent = `${first} “Similar” under a photograph. Then make the result a class.`;
  $("skipped").textContent = state.skipped;
  $("skipped").hidden = !state.skipped || route.view !== "all";
  $("undo").disabled = !state.undo;
  $("undo").title = state.undo ? `Undo ${state.undo}` : "";
  $("for-all").hidden = route.view !== "all" || !state.photos;
  $("for-search").hidden = route.view !== "search";
  $("for-class").hidden = !own;
  paintReading(state);
  paintClasses(state, route);
  paintSearch(route);
  if (own) paintClass(own, route);
}

function emptyText(state, route, own) {
  if (!state.photos) {
    return state.reading.finished ? "This folder has no photograph that ddp can read." : "Waiting for the first photographs…";
  }
  return own?.scored < state.photos ? "Scoring the photographs…" : (EMPTY[route.view] ?? "");
}

function effectOf(page, own) {
  if (Number($("shift").value) === own.shift) return "Move the slider to see which photographs would change.";
  if (!page.total) return "No photograph would change.";
  const verb = page.tagged > own.tagged ? "gain" : "lose";
  const totals = `from ${number(own.tagged)} tagged to ${number(page.tagged)}`;
  return `${counted(page.total, "photograph")} would ${verb} the tag: ${totals}.`;
}

export function paintPage(state, route, page) {
  const own = state.classes.find((other) => other.name === route.name);
  const first = page.page * page.size;
  const last = first + page.photos.length;
  say(page.total ? "" : emptyText(state, route, own));
  $("pages").hidden = page.total <= page.size;
  $("range").textContent = `${number(first + 1)}–${number(last)} of ${number(page.total)}`;
  $("previous").disabled = !page.page;
  $("next").disabled = last >= page.total;
  $("previous").onclick = () => go({ ...route, page: page.page - 1 });
  $("next").onclick = () => go({ ...route, page: page.page + 1 });
  if (own && route.view === "threshold") $("effect").textContent = effectOf(page, own);
}

// In the grid's place.
export function say(text) {
  $("empty").hidden = !text;
  $("empty").textContent = text;
  $("pages").hidden = true;
}
