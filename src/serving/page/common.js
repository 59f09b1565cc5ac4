// What the page's scripts share. The user's text only ever goes into textContent.

export const $ = (selector, within = document) => within.querySelector(selector);
export const copyOf = (template) => $(template).content.firstElementChild.cloneNode(true);

export async function ask(address, method = "GET", fields = null) {
  const body = fields && new FormData();
  for (const [name, value] of Object.entries(fields ?? {})) if (value !== "") body.append(name, value);
  const reply = await fetch(address, { method, body }).catch(() => {
    throw new Error("The server does not answer. Start it again, and this page will carry on.");
  });
  if (reply.ok) return reply;
  const reason = await reply.json().catch(() => ({ detail: `The server failed (${reply.status}). See its terminal.` }));
  throw new Error(reason.detail);
}

export const read = async (...request) => (await ask(...request)).json();

export function say(text, bad = false) {
  $("#note").textContent = text;
  $("#note").classList.toggle("bad", bad);
}

export function place(sighting) {
  const track = sighting.track_id && `pass ${sighting.track_id}`;
  return [sighting.camera_id, track || sighting.path.split(/[\\/]/).pop()].filter(Boolean).join(", ");
}

export function moment({ time }) {
  return !time ? "" : isNaN(time) ? time.replace("T", " ").replace(/\.\d+/, "") : `${Number(time).toFixed(1)} s`;
}

export const caption = (sighting) => [place(sighting), moment(sighting)].filter(Boolean).join(", at ");
