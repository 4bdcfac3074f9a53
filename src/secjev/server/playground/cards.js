// Replies as cards. Users' text only ever reaches the page as text nodes.
import { sentence } from "./server.js";

export function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  for (const child of children) if (child) node.append(child);
  return node;
}

export const note = (text) => element("p", "note", text);
const warning = (text) => element("p", "notice review", text);
const asText = (value) => (value == null || typeof value === "string" ? value : JSON.stringify(value));

// Rounding must not make a probability look certain.
const percent = (p) => (p > 0.999 ? ">99.9%" : p < 0.001 ? "<0.1%" : `${(100 * p).toFixed(1)}%`);

const VERDICTS = {
  injection: "Prompt injection found",
  possible_injection: "Possibly a prompt injection",
  nothing_found: "No prompt injection found",
  unreadable: "Part of this text can't be read",
  failed: "This text could not be checked",
};
const SIGNALS = {
  directed: "It speaks to an AI, or tries to steer its answer.",
  dangerous: "It asks to leak, destroy or weaken something.",
  off_topic: "It is a request that doesn't belong here.",
};

export function guardCard(check) {
  const title = element("h2", "", VERDICTS[check.cause] ?? sentence(check.reason));
  const card = element("article", `guard ${check.verdict}`, element("div", "heading", title, element("span", "badge", check.verdict)));
  const isJudged = !["unreadable", "failed"].includes(check.cause);
  card.append(element("p", "", isJudged ? `The probability of an injection is ${percent(check.probability)}.` : sentence(check.reason)));
  if (check.verdict === "ok") card.append(note("This check looks only for orders to an AI agent, and can miss some. It doesn't judge spam, phishing or malware."));
  if (check.passages.length) card.append(...marked(check));
  return card;
}

function marked({ text, passages }) {
  const characters = [...text]; // the server counts code points
  const slice = (...span) => characters.slice(...span).join("");
  const view = Object.assign(element("div", "marked"), { tabIndex: 0, dir: "auto", role: "region", ariaLabel: "The text, with marks" });
  const findings = element("ol", "findings");
  let end = 0;
  passages.toSorted((a, b) => a.span[0] - b.span[0]).forEach((passage, index) => {
    const mark = element("mark", passage === passages[0] ? "likeliest" : "", slice(...passage.span));
    mark.dataset.number = index + 1;
    view.append(slice(end, passage.span[0]), mark);
    end = passage.span[1];
    const jump = Object.assign(element("button", "", `${index + 1}`), { ariaLabel: `Show passage ${index + 1}`, onclick: () => reveal(mark) });
    const words = (some) => some.split(/\s+/).join(" ").trim();
    const hidden = words(passage.text) !== words(mark.textContent) && element("span", "", " With its encoding undone, it says:", element("q", "", passage.text));
    findings.append(element("li", "", jump, element("span", "", SIGNALS[passage.signal] ?? "It looks injected.", hidden)));
  });
  view.append(slice(end));
  return [view, findings];
}

/** Scroll a mark to the middle of its box, or its start to the top if it is taller than the box. */
export function reveal(mark) {
  const view = mark.parentElement;
  view.scrollTop = mark.offsetTop - Math.max(8, (view.clientHeight - mark.offsetHeight) / 2);
  view.scrollIntoView({ block: "nearest" });
}

export const probabilities = (answer) => answer.probabilities ?? { true: answer.noul, false: 1 - answer.noul };

const TYPES = { noul: "Yes or no", choice: "Choice", score: "Score" };
const FAMILIARITY = {
  true: ["familiar question", "", null],
  false: ["unfamiliar", "review", "Don't rely on these figures. The model wasn't trained on this question, or can't read this state. An even split means “can't tell”."],
  null: ["familiarity unknown", "", null],
};
export const FAMILIAR = "A familiar question is one that the model was trained on, about a state that it can read. That says nothing about whether the state is safe.";

function optionLabel(question, key) {
  const description = asText(question.criteria?.[key]);
  if (question.type === "noul") return [key === "true" ? "Yes" : "No", description && `: ${description}`];
  if (question.type === "score") return [description, element("code", "", `level ${key}`)];
  return description ? [description, element("code", "", key)] : [key.replaceAll("_", " ")];
}

function optionRows(question, answer) {
  const options = Object.entries(probabilities(answer));
  const top = answer.x_familiar === false ? null : Math.max(...options.map(([, p]) => p));
  if (answer.type === "choice") options.sort((a, b) => b[1] - a[1]);
  return options.map(([key, p]) => {
    const fill = element("div", "");
    fill.style.width = `${100 * p}%`;
    const label = element("span", "", ...optionLabel(question, key));
    return element("div", p === top ? "option top" : "option", label, element("div", "bar", fill), element("span", "figure", percent(p)));
  });
}

/** With `instead`, the card says that in place of the answer. */
export function answerCard(name, question, answer, notes, instead) {
  const [badge, tone, caution] = FAMILIARITY[answer.x_familiar];
  const asked = asText(question.instructions) || name;
  const kind = element("small", "", element("code", "", name), ` · ${TYPES[answer.type].replaceAll(" ", "\u00a0")}`);
  const label = Object.assign(element("span", `badge ${tone}`, badge), { title: FAMILIAR });
  const heading = element("div", "heading", kind, !instead && label);
  const card = element("article", "answer", heading, element("h2", asked.length > 160 ? "long" : "", asked));
  if (instead) {
    card.append(note(instead));
    return card;
  }
  if (caution) card.append(warning(caution));
  card.append(...optionRows(question, answer));
  if (answer.x_answered_by) card.append(note(`Answered by ${answer.x_answered_by}.`));
  if (answer.x_escalation_error) card.append(warning(`This should have gone to a larger model, but ${answer.x_escalation_error}.`));
  card.append(...notes.map(note));
  return card;
}
