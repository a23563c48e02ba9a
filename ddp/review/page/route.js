// What is shown. It is kept in the address alone, so a reload and the back button work, and no part can disagree.

const CLASS_VIEWS = ["tagged", "questions", "check", "answered", "threshold"];
const MAX_SHIFT = 12;

const isKey = (text) => /^[0-9a-f]{32}$/.test(text);

let changed = () => {};

// Whatever in the address makes no sense is left out.
export function current() {
  const given = new URLSearchParams(location.hash.slice(1));
  const identity = given.get("class") || null;
  const text = given.get("text")?.trim() || null;
  const like = given.getAll("like").filter(isKey);
  const classView = CLASS_VIEWS.find((view) => view === given.get("view")) ?? "tagged";
  const shift = parseFloat(given.get("shift"));
  return {
    view: identity ? classView : text || like.length ? "search" : "all",
    identity,
    text,
    like,
    page: /^\d{1,6}$/.test(given.get("page")) ? Number(given.get("page")) : 0,
    shift: Math.abs(shift) <= MAX_SHIFT ? shift : null, // where the slider is, if it has been moved
    nearest: given.has("nearest"), // whether a search that finds nothing still shows photographs
    photo: isKey(given.get("photo")) ? given.get("photo") : null, // which is shown large
  };
}

export function link({ view, identity, text, like = [], page, shift, nearest, photo }) {
  const parts = { class: identity, view: identity && view, text, page, shift: shift?.toString(), nearest, photo };
  const given = Object.entries(parts).filter(([, value]) => value);
  return `#${new URLSearchParams([...given, ...like.map((key) => ["like", key])])}`;
}

// To another view, from which the back button returns.
export function go(route) {
  if (link(route) !== link(current())) history.pushState(null, "", link(route));
  changed();
}

// A part of this view changes.
export function amend(parts) {
  history.replaceState(null, "", link({ ...current(), ...parts }));
  changed();
}

export function showSimilar(key) {
  const { view, text, like } = current();
  go(view === "search" ? { text, like: [...new Set([...like, key])] } : { like: [key] });
}

export function watch(handler) {
  changed = handler;
  addEventListener("hashchange", handler);
}
