// What the server last said, and the changes that are asked of it.

import { call, coalesced } from "./api.js";
import { complain, tell } from "./dom.js";
import * as outbox from "./outbox.js";
import { current } from "./route.js";

export let state = null;
export let trouble = null; // why the state cannot be had
export let working = null; // what a change is doing

let queue = Promise.resolve();
let paint = () => {};
let loadView = async () => {};

export const chosenClass = () => state?.classes.find((own) => own.identity === current().identity);

export const refresh = coalesced(async () => {
  try {
    const isFirst = !state;
    state = await call("state");
    trouble = null;
    if (isFirst) outbox.open(state.identity, paint, refresh);
    paint();
    await loadView();
  } catch (error) {
    trouble = error.message;
  }
  paint();
});

async function carryOut(what, asked, doing) {
  working = doing;
  paint();
  try {
    await outbox.settle();
    const parts = typeof asked === "function" ? asked() : asked;
    const { notes } = await call(`change/${what}`, { version: state.version, tab: outbox.TAB, ...parts });
    await refresh();
    if (notes.length) tell(notes.join(" "));
    return true;
  } catch (error) {
    complain(error);
    await refresh();
    return false;
  } finally {
    working = null;
    paint();
  }
}

// Whether it was done. It waits for earlier answers and changes, and `asked` may be a function that is called then.
export function change(what, asked = {}, doing = "Saving…") {
  queue = queue.then(() => carryOut(what, asked, doing));
  return queue;
}

export function connect(onState, onLoad) {
  paint = onState;
  loadView = onLoad;
}
