// The dialog that previews the sidecars, and then writes them.

import { $, counted, element, listItems, number } from "./dom.js";

const WORDS = {
  new: ["to make", "made"],
  changed: ["to change", "changed"],
  deleted: ["to delete, since ddp made them and they have no tag left", "deleted"],
  unchanged: ["need nothing", "needed nothing"],
  skipped: ["cannot be done", "could not be done"],
};

let starting = false;

function statusOf(run, state) {
  if (!run?.finished) return run && !run.dry_run ? "Writing…" : "Counting what would change…";
  if (run.done < run.total) return `It stopped after ${counted(run.done, "photograph")}. ${state.failure ?? ""}`;
  if (!run.dry_run) return "Done. Now let your photo manager read the sidecars.";
  const partial = !state.reading.finished || state.failure || run.total < state.photos;
  return partial ? `Only ${counted(run.total, "photograph")} are ready so far. The others are left alone.` : "";
}

export function paint(state) {
  const run = starting ? null : state.sidecars;
  const counts = run?.finished ? run.counts : {};
  const changes = counts.new + counts.changed + counts.deleted;
  $("sidecars-status").textContent = statusOf(run, state);
  $("sidecars-progress").hidden = Boolean(run?.finished);
  $("sidecars-progress").value = run?.total ? run.done / run.total : 0;
  const cells = (kind) => [number(counts[kind]), WORDS[kind][run.dry_run ? 0 : 1]].map((text) => element("td", {}, text));
  const kinds = Object.keys(WORDS).filter((kind) => counts[kind]);
  $("sidecars-counts").replaceChildren(...kinds.map((kind) => element("tr", {}, ...cells(kind))));
  $("sidecars-problems").replaceChildren(...listItems(run?.finished ? run.problems : []));
  $("write-sidecars").hidden = !(run?.finished && run.dry_run);
  $("write-sidecars").disabled = !changes;
  $("write-sidecars").textContent = changes ? `Write ${counted(changes, "sidecar")}` : "Nothing to write";
}

export function connect(change, repaint) {
  async function start(what) {
    starting = true;
    repaint();
    const started = await change(what);
    starting = false;
    repaint();
    return started;
  }

  $("open-sidecars").onclick = async () => {
    $("sidecars").showModal();
    await start("preview-sidecars");
  };
  $("write-sidecars").onclick = async () => (await start("write-sidecars")) || start("preview-sidecars");
}
