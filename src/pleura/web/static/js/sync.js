// Keeps the page in step with the server's worklist, which other tabs may change too.

import { change, get } from "./api.js";
import { $, warn } from "./dom.js";
import { set, state } from "./state.js";

const BUSY_MS = 250;
const IDLE_MS = 1500;

let known = { epoch: "", since: 0 };
let latest = Promise.resolve();
let timer;

/** Resolves once the page shows all that has happened until now. */
export function sync() {
  return (latest = latest.then(fetchChanges));
}

async function fetchChanges() {
  clearTimeout(timer);
  try {
    const { epoch, version, model, saved, cases } = await get("cases", known);
    const whole = epoch !== known.epoch;
    const models = whole ? await get("/api/models") : state.models;
    known = { epoch, since: version };
    if (whole) state.cases.clear();
    for (const line of cases) state.cases.set(line.id, line);
    if (whole || model !== state.model) set({ models, model });
    if (whole || cases.length || saved !== state.saved) set({ cases: state.cases, saved });
    $("connection").hidden = true;
  } catch (error) {
    Object.assign($("connection"), { hidden: false, textContent: error.message });
  }
  const busy = state.uploads.total || [...state.cases.values()].some(({ status }) => status === "waiting");
  timer = setTimeout(sync, busy ? BUSY_MS : IDLE_MS);
}

/** Changes something on the server. The page shows only what the server has confirmed. */
export async function act(failure, method, path, query) {
  await change(method, path, query).catch((error) => warn(`${failure} ${error.message}`));
  await sync();
}
