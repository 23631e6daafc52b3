// The selected case's findings, nodules and similar cases.

import { get } from "./api.js";
import { choose, review } from "./case.js";
import { $, fill, h, share, spoken } from "./dom.js";
import { goToNodule } from "./slices.js";
import { state, watch } from "./state.js";
import { act } from "./sync.js";
import { STATUS, withoutName } from "./worklist.js";

const GROUPS = { positive: "Positive", negative: "Under threshold", "not assessed": "Not assessed" };

function findingRow(finding) {
  const { name, decision, percent, thresholdPercent } = finding;
  const assessed = decision !== "not assessed";
  const bar = h(
    "span.bar",
    {},
    assessed && [
      h("span.fill", { style: { width: share(finding.probability) } }),
      h("span.threshold", { style: { left: share(finding.threshold) } }),
    ],
  );
  const chosen = name === state.chosen;
  const button = h(
    "button.choose",
    {
      ariaCurrent: chosen,
      title: assessed
        ? `Probability ${percent}, threshold ${thresholdPercent}`
        : "The model did not beat chance on this",
      onclick: () => choose(name),
    },
    h("span.title", {}, h("span", {}, spoken(name)), reviewed(finding)),
    h(
      "span",
      {},
      assessed ? [percent, h("small", {}, ` / ${thresholdPercent}`)] : h("small", {}, "not assessed"),
    ),
    bar,
  );
  const classes = [decision.replace(" ", "-"), finding.alert ? "alerting" : "", chosen ? "chosen" : ""];
  return h(`div.finding.${classes.join(".")}`, {}, button, verdict(finding, true), verdict(finding, false));
}

function reviewed({ present, ruledOut, reviewedSlice = null }) {
  if (present === null) return ruledOut && h("small.absent", {}, "ruled out");
  const where = reviewedSlice === null ? "" : `, slice ${reviewedSlice}`;
  return present ? h("small.present", {}, `present${where}`) : h("small.absent", {}, "absent");
}

function verdict({ name, present }, says) {
  const [verb, sign, meaning] = says ? ["Accept", "✓", "present (A)"] : ["Reject", "✕", "absent (R)"];
  const pressed = present === says;
  const properties = {
    ariaLabel: `${verb} ${spoken(name)}`,
    ariaPressed: pressed,
    title: pressed ? "Withdraw this review (U)" : `${verb}: it is ${meaning}`,
    onclick: () => {
      if (state.detail.slices && name !== state.chosen) choose(name); // shows the slice that is saved with it
      review(name, pressed ? null : says);
    },
  };
  return h(`button.verdict.${verb.toLowerCase()}`, properties, sign);
}

function noduleList(nodules) {
  const cells = (texts) => texts.map((text) => h("span", {}, text));
  const rows = nodules.map((nodule) => {
    const [number, slice, place, ...figures] = nodule.cells;
    const properties = {
      title: `At ${place} mm`,
      ariaCurrent: nodule.slice === state.slice,
      onclick: () => goToNodule(nodule),
    };
    return h("button.nodule", properties, cells([number, slice, ...figures]));
  });
  return [
    h("h3", {}, "Nodules"),
    h("div.nodule", {}, cells(["", "slice", "size", "score", "malignancy"])),
    rows,
  ];
}

const galleries = new WeakMap(); // so that a case's pictures are fetched once

function similarCases(detail) {
  const lacking = h(
    "p.muted",
    { hidden: detail.similar.every(({ pictured }) => pictured) },
    "A picture needs the model's run folder, and the training image unchanged where it lay.",
  );
  const figure = ({ label, similarity, pictured }, index) => {
    const picture = pictured && h("img", { alt: "" });
    if (picture)
      get(`cases/${detail.id}/similar`, { index }).then(
        (src) => (picture.src = src),
        () => {
          picture.remove();
          lacking.hidden = false;
        },
      );
    const caption = [
      h("span.clip", { title: label }, spoken(label)),
      h("small", {}, `similarity ${similarity.toFixed(2)}`),
    ];
    return h("figure", {}, picture, h("figcaption", {}, caption));
  };
  if (!galleries.has(detail))
    galleries.set(detail, [h("div.similar", {}, detail.similar.map(figure)), lacking]);
  return [h("h3", {}, "Similar training cases"), galleries.get(detail)];
}

function otherReviews(reviews) {
  const line = ({ name, present }) => {
    const withdraw = h("button.quiet", { onclick: () => review(name, null) }, "Withdraw");
    return h("p.title", {}, spoken(name), reviewed({ present }), withdraw);
  };
  return [h("h3", {}, "Reviewed with another model"), reviews.map(line)];
}

function content(detail) {
  const { id, name, status, reason, note, forced, findings, nodules, similar } = detail;
  if (status === "waiting") return h("p.muted", {}, "Waiting for the model.");
  const force = () => act("It was not scored.", "POST", `cases/${id}/force`);
  const groups = [...Map.groupBy(findings, ({ decision }) => decision)].map(([decision, group]) => {
    const key = group[0] === findings[0] && h("small", {}, "probability / threshold");
    return [h("h3", {}, GROUPS[decision], key), group.map(findingRow)];
  });
  return [
    reason && h(`p.note.${status}`, {}, h("b", {}, STATUS[status]), `: ${withoutName(reason, name)}`),
    status === "refused" &&
      (forced
        ? h("p.muted", {}, "This model cannot score it, even by force.")
        : h("button.force", { onclick: force }, "Score it anyway")),
    note && h("p.note", {}, note),
    groups,
    nodules.length > 0 && noduleList(nodules),
    similar.length > 0 && similarCases(detail),
    detail.otherReviews.length > 0 && otherReviews(detail.otherReviews),
  ];
}

function show() {
  const [panel, { detail }] = [$("findings"), state];
  const focused = [...panel.querySelectorAll("button")].indexOf(document.activeElement);
  const byKeyboard = document.activeElement.matches(":focus-visible");
  $("scored-by").textContent = detail?.status === "ok" ? detail.model : "";
  $("remove").hidden = !detail;
  fill(panel, detail && content(detail));
  if (byKeyboard) panel.querySelectorAll("button")[focused]?.focus({ preventScroll: true });
  fill($("warning"), detail?.warning);
  showMore();
}

/** Many systems hide their scroll bars. */
function showMore() {
  const { scrollTop, clientHeight, scrollHeight } = $("findings");
  $("more").hidden = scrollHeight - scrollTop - clientHeight < 8;
}

export function connectFindings() {
  $("more").onclick = () => $("findings").scrollBy({ top: 0.8 * $("findings").clientHeight });
  $("findings").onscroll = showMore;
  new ResizeObserver(showMore).observe($("findings"));
  watch("detail chosen slice", show);
  watch("chosen", () => $("findings").querySelector(".chosen")?.scrollIntoView({ block: "nearest" }));
}
