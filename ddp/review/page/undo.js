// Undo and redo. Each says what it will do, and then what it has done.

import { $, tell, write } from "./dom.js";
import * as outbox from "./outbox.js";
import { change, state } from "./server.js";

const WRITTEN = "The writing of tags cannot be undone. To remove a class's tags, choose “Take out” under “Write tags”.";

// `onStep` gets the photograph whose answer is about to change.
export async function step(kind, { byKey, onStep }) {
  let last = null;
  const choose = () => {
    last = state[kind];
    if (!last) throw new Error(kind === "undo" && state.written ? WRITTEN : `There is nothing to ${kind}.`);
    if (byKey && last.tab !== outbox.TAB) {
      throw new Error(`That was done in another tab: ${last.what}. The button can ${kind} it from here.`);
    }
    if (last.photo) onStep(last.photo);
    return {};
  };
  if (await change(kind, choose)) {
    tell(kind === "undo" ? `Undid ${last.what}. Shift+Z brings it back.` : `Redid ${last.what}.`);
  }
}

// They stay enabled, so that they keep the focus and can say why there is nothing to do.
export function paint() {
  for (const [kind, word] of Object.entries({ undo: "Undo", redo: "Redo" })) {
    const text = state[kind] ? `${word} ${state[kind].what}` : word;
    write($(kind), text);
    $(kind).title = kind === "undo" && state.written ? WRITTEN : text;
    $(kind).classList.toggle("idle", !state[kind]);
  }
}
