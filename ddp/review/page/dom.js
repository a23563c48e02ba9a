// Building the page. Text only ever goes in as text.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export const number = (value) => value.toLocaleString("en");

export const counted = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

export const percent = (share) => `${Math.round(100 * share)}%`;

// Only a text that differs is set, since a screen reader would announce it again.
export function write(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

// One that is empty is hidden.
export function notify(target, text) {
  write(target, text ?? "");
  target.hidden = !text;
}

// Each item keeps its element while it stays, and with that the focus and a click that is under way.
export function drawList(parent, items, keyOf, build, fill = () => {}) {
  const keys = new Set(items.map(keyOf));
  const kept = new Map([...parent.children].map((child) => [child.itemKey, child]));
  for (const [key, child] of kept) if (!keys.has(key)) child.remove();
  items.forEach((item, index) => {
    const child = kept.get(keyOf(item)) ?? Object.assign(build(item), { itemKey: keyOf(item) });
    if (parent.children[index] !== child) parent.insertBefore(child, parent.children[index] ?? null);
    fill(child, item);
  });
}

export function drawTexts(list, texts) {
  drawList(list, [...new Set(texts)], String, (text) => element("li", {}, text));
}

export function onSubmit(id, handler) {
  $(id).onsubmit = (event) => {
    event.preventDefault();
    handler();
  };
}

// Within an open dialog, since all else is then out of a screen reader's reach.
export function tell(text, isBad = false) {
  const message = $("message");
  (document.querySelector("dialog[open]") ?? document.body).append(message);
  message.classList.toggle("bad", isBad);
  message.togglePopover(true);
  message.textContent = text;
}

export const complain = (error) => tell(error.message, true);

export const dismiss = () => $("message").togglePopover(false);
