// Talking to the server.

const GONE = "ddp review is not running. Start it again, and open the address that it prints.";
const STALE = "ddp review has been started again. Open the new address that it printed.";

class Refusal extends Error {
  // `passing`: the same request may succeed later.
  constructor(message, { passing }) {
    super(message);
    this.passing = passing;
  }
}

export async function call(address, asked = {}) {
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(asked) };
  const response = await fetch(`api/${address}`, options).catch(() => {
    throw new Refusal(GONE, { passing: true });
  });
  if (response.status === 403) throw new Refusal(STALE, { passing: true });
  const reply = await response.json().catch(() => ({ error: "Something went wrong. The terminal has the details." }));
  if (!reply.error) return reply;
  throw new Refusal(reply.error, { passing: response.status === 503 });
}

export const pause = (milliseconds) => new Promise((resume) => setTimeout(resume, milliseconds));

// Calls made while `work` runs lead to one more run, whose promise they share.
export function coalesced(work) {
  let running = Promise.resolve();
  let next = null;
  return () => {
    next ??= running.then(() => {
      next = null;
      return work();
    });
    running = next.catch(() => {});
    return next;
  };
}
