// Elements and messages. Text enters the page as text nodes only, never as markup.

export const $ = (id) => document.getElementById(id);

/** `h("p.note", {title: "..."}, "text", child)`. Children that are false or missing are left out. */
export function h(selector, { style, ...properties } = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = Object.assign(document.createElement(tag), properties);
  element.classList.add(...classes.filter(Boolean));
  Object.assign(element.style, style);
  element.append(...present(children));
  return element;
}

export const fill = (element, ...children) => element.replaceChildren(...present(children));

const present = (children) => children.flat(Infinity).filter(Boolean);

export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
export const spoken = (name) => name.replaceAll("_", " ");
export const share = (fraction) => `${100 * fraction}%`;
export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

const shownMessage = (text) => [...$("messages").children].find(({ firstChild }) => firstChild?.data === text);

export function tell(text) {
  shownMessage(text)?.remove();
  const message = $("messages").appendChild(h("p", {}, text));
  setTimeout(() => message.remove(), 5000);
  return message;
}

/** A problem stays until it is dismissed. */
export function warn(text) {
  if (shownMessage(text)) return;
  const message = h("p.problem", {}, text, h("button.quiet", { onclick: () => message.remove() }, "Dismiss"));
  $("messages").append(message);
}
