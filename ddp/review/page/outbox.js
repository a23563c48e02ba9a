// Answers on their way to the model file. They wait in the browser's storage, so a reload or a restart loses none.

import { call, coalesced, pause } from "./api.js";
import { complain } from "./dom.js";

const RETRY = 700; // milliseconds

sessionStorage.tab ??= crypto.randomUUID();
export const TAB = sessionStorage.tab; // which outlasts a reload

const justSaved = new Map(); // until the page has the server's word for them
let prefix = null;
let changed = () => {};
let saved = async () => {};
export let obstacle = null; // why answers are waiting

// Here `name` is a class's identity, which stays when the class is renamed.
const slot = (name, photo) => `${prefix}${photo} ${name}`;

// Each answer has a slot of its own, so that two tabs cannot overwrite each other's.
export function waiting() {
  const slots = Object.keys(localStorage).filter((key) => prefix && key.startsWith(prefix));
  return slots.map((key) => JSON.parse(localStorage.getItem(key))).filter(Boolean).sort((a, b) => a.time - b.time);
}

export const isWaiting = (name, photo) => localStorage.getItem(slot(name, photo)) !== null;

export const isBusy = () => justSaved.size > 0 || waiting().length > 0;

// The answer that the user gave last, whether or not it is saved yet.
export function answerTo(name, photo, known) {
  const entry = JSON.parse(localStorage.getItem(slot(name, photo))) ?? justSaved.get(slot(name, photo));
  return entry ? entry.answer : (known ?? null);
}

function forget(entries) {
  for (const { name, photo, answer } of entries) {
    if (answerTo(name, photo) === answer) localStorage.removeItem(slot(name, photo));
  }
}

async function send(entries) {
  const answers = Object.fromEntries(entries.map((entry) => [entry.photo, entry.answer]));
  try {
    await call("change/answer", { identity: entries[0].name, answers, tab: entries.at(-1).tab });
    for (const entry of entries) justSaved.set(slot(entry.name, entry.photo), entry);
  } catch (error) {
    if (error.passing) {
      obstacle = error.message;
      return changed();
    }
    if (entries.length > 1) {
      for (const entry of entries) await send([entry]); // one that is refused must not take the others along
      return;
    }
    complain(new Error(`That answer was not saved. ${error.message}`));
  }
  obstacle = null;
  forget(entries);
  await saved();
  justSaved.clear();
  changed();
}

async function sendOneClass() {
  const entries = waiting();
  if (entries.length) await send(entries.filter((entry) => entry.name === entries[0].name));
}

// Tabs take turns, so that the answers arrive in the order in which they were given.
const flush = coalesced(async () => {
  while (waiting().length) {
    await navigator.locks.request(prefix, sendOneClass);
    if (obstacle) await pause(RETRY);
  }
  obstacle = null;
});

// Until all answers are saved. It fails if they cannot be saved now.
export async function settle() {
  const isSaved = flush().then(() => true);
  while (!(await Promise.race([isSaved, pause(RETRY)]))) if (obstacle) throw new Error(obstacle);
}

// `answer` is true, false, or null to take one back.
export function give(name, photo, answer) {
  localStorage.setItem(slot(name, photo), JSON.stringify({ name, photo, answer, time: Date.now(), tab: TAB }));
  changed();
  flush();
}

export function open(identity, onChange, onSaved) {
  prefix = `ddp ${identity} `;
  changed = onChange;
  saved = onSaved;
  addEventListener("storage", changed);
  addEventListener("beforeunload", (event) => obstacle && waiting().length && event.preventDefault());
  flush();
}
