// Which view is shown. It is kept in the address, so that a reload and the back button work.

export function current() {
  const given = new URLSearchParams(location.hash.slice(1));
  const text = given.get("text");
  const like = given.getAll("like");
  const name = given.get("name");
  const view = name ? (given.get("view") ?? "tagged") : text || like.length ? "search" : "all";
  return { view, name, text, like, page: Number(given.get("page")) };
}

export function link({ view, name, text, like = [], page }) {
  const parts = Object.entries({ name, view: name && view, text, page }).filter(([, value]) => value);
  return `#${new URLSearchParams([...parts, ...like.map((key) => ["like", key])])}`;
}

export function go(route) {
  location.hash = link(route);
}
