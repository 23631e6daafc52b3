// The choice of model, and its card.

import { get } from "./api.js";
import { $, count, fill, h, spoken } from "./dom.js";
import { state, watch } from "./state.js";
import { act } from "./sync.js";

const AUTO = "auto";
const PARTS = { train: "training", val: "validation", test: "test" };
const MEASURES = { auroc: "AUROC (95% interval)", sensitivity: "Sensitivity", specificity: "Specificity" };

const figure = (estimate) => estimate?.value?.toFixed(2) ?? "–";
const interval = (estimate) =>
  estimate?.low != null && ` (${estimate.low.toFixed(2)} to ${estimate.high.toFixed(2)})`;

function figures(heading, test, notAssessed) {
  const row = (name, measured) => {
    const cells = Object.keys(MEASURES).map((key) => {
      return h("td", {}, figure(measured[key]), key === "auroc" && h("small", {}, interval(measured[key])));
    });
    const unassessed = notAssessed.includes(name);
    const label = h("td", {}, spoken(name), unassessed && " (not assessed)");
    return h(unassessed ? "tr.muted" : "tr", {}, label, h("td", {}, `${measured.positives ?? ""}`), cells);
  };
  const headings = ["Finding", "Positives", ...Object.values(MEASURES)].map((text) => h("th", {}, text));
  const rows = Object.entries(test.classes).map(([name, measured]) => row(name, measured));
  return [
    h("h3", {}, heading),
    h("table", {}, h("tr", {}, headings), rows, rows.length > 2 && row("Mean", test.mean)),
  ];
}

function section(card) {
  const sizes = Object.entries(PARTS)
    .filter(([part]) => card.split?.[part]?.images)
    .map(([part, name]) => count(card.split[part].images, `${name} image`));
  const made = `Made with the recipe ${card.recipe} on ${card.created}, from ${card.data}`;
  return h(
    "section",
    {},
    h("h2", {}, card.name),
    h("p", {}, sizes.length ? `${made}: ${sizes.join(", ")}.` : `${made}.`),
    h("p.muted", {}, card.credit),
    card.warning && h("p.warning", {}, card.warning),
    h("h3", {}, "Limits"),
    h(
      "ul",
      {},
      card.limits.map((limit) => h("li", {}, limit)),
    ),
    card.test?.classes && figures("On the test data", card.test, card.not_assessed),
    card.malignancy?.test?.classes && figures("Malignancy, on its test data", card.malignancy.test, []),
  );
}

/** That of the model which scored the open case, or else of each one that could. */
export async function openCard() {
  const bundled = state.models.filter(({ bundled }) => bundled).map(({ name }) => name);
  const names =
    state.detail?.status === "ok" ? [state.detail.model] : state.model === AUTO ? bundled : [state.model];
  const cards = await Promise.all(names.map((name) => get(`/api/models/${encodeURIComponent(name)}`)));
  fill($("card-content"), cards.map(section));
  $("card").showModal();
}

function showModels() {
  const option = ({ name }) => h("option", { value: name }, name === AUTO ? "Automatic" : name);
  fill($("model"), state.models.map(option));
  $("model").value = state.model;
}

export function connectModels() {
  watch("models", showModels);
  $("open-card").onclick = openCard;
  $("model").onchange = ({ target }) => {
    act("The model was not changed.", "PUT", "model", { name: target.value }).then(showModels);
  };
}
