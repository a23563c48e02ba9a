// How far the folder is read, and the files that gave no photograph.

import { call } from "./api.js";
import { $, complain, counted, drawTexts, notify, number, write } from "./dom.js";
import { state } from "./server.js";

export function paint() {
  const { reading, unreadable, skipped } = state;
  const [text, bar] = $("reading").children;
  const progress = `Indexing: ${number(reading.done)} of ${number(reading.total ?? 0)}. You can work with these already.`;
  $("reading").hidden = reading.finished;
  write(text, reading.total === null ? "Looking through the folder…" : progress);
  bar.value = reading.done / (reading.total || 1);
  const parts = [unreadable && `${counted(unreadable, "file")} cannot be read`, skipped && `${number(skipped)} skipped`];
  notify($("open-left-out"), parts.filter(Boolean).join(", "));
}

async function listLeftOut() {
  const { files, total } = await call("left-out");
  drawTexts($("left-out-files"), total > files.length ? [...files, `and ${number(total - files.length)} more`] : files);
  $("left-out").showModal();
}

$("open-left-out").onclick = () => listLeftOut().catch(complain);
