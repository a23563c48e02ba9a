// Building the page. Text only ever goes in as text.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export const number = (value) => value.toLocaleString("en");

export const counted = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

export const listItems = (texts) => texts.map((text) => element("li", {}, text));

// Replacing an element between the press and the release of a click would lose the click.
export function redraw(parent, data, children) {
  const drawn = JSON.stringify(data);
  if (parent.drawn === drawn) return;
  parent.drawn = drawn;
  parent.replaceChildren(...children());
}

export function complain(error) {
  $("message").firstElementChild.textContent = error.message;
  $("message").togglePopover(false); // shown anew, it lies above any dialog
  $("message").togglePopover(true);
}

export const dismiss = () => $("message").togglePopover(false);
