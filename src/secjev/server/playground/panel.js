// A form with its outcome: drafts that survive a reload, waiting, stale answers, errors and copying.
import { element, reveal } from "./cards.js";
import { Mistake, access, snippets } from "./server.js";

const SLOW_SECONDS = 10;
const OWN = "own";

const template = (id) => document.getElementById(id).content.cloneNode(true);
const same = (first, second) => JSON.stringify(first) === JSON.stringify(second);

/** A box has no line numbers, so the place that a message names is selected. */
function focusAt(box, message) {
  const [, line, column] = /at line (\d+), column (\d+)/.exec(message) ?? [];
  if (line) {
    const lines = box.value.split("\n");
    const start = [...lines.slice(0, line - 1), [...(lines[line - 1] ?? "")].slice(0, column - 1).join("")].join("\n").length;
    box.blur(); // a box scrolls to its selection when it gets the focus
    box.setSelectionRange(start, start + 1);
  }
  box.focus();
}

export class Panel {
  #drafts = new Map(); // by name: the button, the text about it, and the values as they came
  #saved; // which draft is shown, and the values of those that were changed
  #answered; // the values to which the cards belong
  #running;

  /**
   * `tool.request(values, signal)` gives the route and the body, and `tool.answer(request, values, signal)` the cards.
   * Both throw a `Mistake`. `tool.changed(values)` is optional.
   */
  constructor(section, ownTitle, tool) {
    Object.assign(this, { section, tool, form: section.querySelector("form") });
    this.#part(".actions").append(template("actions"));
    this.#part(".outcome").prepend(template("outcome"));
    this.fields = [...this.form.querySelectorAll("[name]")];
    this.#saved = this.#stored() ?? { shown: OWN, edits: {} };
    this.blank = Object.fromEntries(this.fields.map((field) => [field.name, field.type === "checkbox" ? false : ""]));
    this.form.inert = true; // until its draft has come
    this.#listen();
    this.addDraft(OWN, ownTitle, {});
  }

  #part(selector) {
    return this.section.querySelector(selector);
  }

  get values() {
    return Object.fromEntries(this.fields.map((field) => [field.name, field.type === "checkbox" ? field.checked : field.value]));
  }

  #listen() {
    const submit = (event) => {
      event.preventDefault();
      this.run({ follow: true });
    };
    this.form.onsubmit = this.#part(".stale button").onclick = submit;
    this.form.onkeydown = (event) => void (event.key === "Enter" && (event.ctrlKey || event.metaKey) && submit(event));
    this.form.oninput = () => this.edited();
    this.#part(".key").onsubmit = (event) => {
      access.key = this.#part(".key input").value.trim();
      submit(event);
    };
    this.#part(".waiting button").onclick = () => this.#show([], new Mistake("You cancelled the request."));
    this.#part(".reset").onclick = () => {
      delete this.#saved.edits[this.#saved.shown];
      this.#open(this.#saved.shown);
    };
    for (const button of this.section.querySelectorAll(".copy button")) {
      const label = button.textContent;
      button.onclick = () => this.#copy(button, label);
    }
  }

  // Drafts. Each example keeps its own edits, so that no click loses what the user wrote.

  addDraft(name, title, values, about = "") {
    const button = Object.assign(element("button", "", title), { ariaPressed: "false", onclick: () => this.#open(name, true) });
    button.classList.toggle("edited", name !== OWN && name in this.#saved.edits);
    this.#drafts.set(name, { button, about, values: { ...this.blank, ...values } });
    this.#part(".drafts").append(button);
    if (name === this.#saved.shown) this.#open(name);
  }

  /** Call this when no more drafts will come. */
  settle() {
    if (!this.#drafts.has(this.#saved.shown)) this.#open(OWN);
  }

  #open(name, follow = false) {
    const draft = this.#drafts.get(name);
    const values = { ...draft.values, ...this.#saved.edits[name] };
    this.#saved.shown = name;
    this.form.inert = false;
    for (const field of this.fields) field[field.type === "checkbox" ? "checked" : "value"] = values[field.name];
    for (const { button } of this.#drafts.values()) button.ariaPressed = String(button === draft.button);
    Object.assign(this.#part(".about") ?? {}, { textContent: draft.about, hidden: !draft.about });
    this.#show([]);
    this.edited();
    if (name !== OWN) this.run({ follow });
  }

  edited() {
    const { values } = this;
    const { shown, edits } = this.#saved;
    const draft = this.#drafts.get(shown);
    if (same(values, draft.values)) delete edits[shown];
    else edits[shown] = values;
    const isEditedExample = shown !== OWN && shown in edits;
    draft.button.classList.toggle("edited", isEditedExample);
    this.#part(".reset").hidden = !isEditedExample;
    this.#part(".snippet").hidden = true;
    this.tool.changed?.(values);
    this.#markStale();
    this.#store();
  }

  // The tab's own storage, since a text may be confidential. It can be forbidden or full.

  #stored() {
    try {
      return JSON.parse(sessionStorage.getItem(this.section.id));
    } catch {
      return null;
    }
  }

  #store() {
    try {
      sessionStorage.setItem(this.section.id, JSON.stringify(this.#saved));
      onbeforeunload = null;
    } catch {
      onbeforeunload = (event) => event.preventDefault();
    }
  }

  // Asking

  /** With `follow`, the outcome is brought into view. */
  async run({ follow }) {
    this.#running?.abort();
    const { values } = this;
    const { signal } = (this.#running = new AbortController());
    this.#wait(signal, follow);
    try {
      const cards = await this.tool.answer(await this.tool.request(values, signal), values, signal);
      if (signal.aborted) return;
      this.#answered = values;
      this.#show(cards);
    } catch (error) {
      if (signal.aborted) return;
      if (this.showMistake(error)) return;
    }
    if (follow) this.#bringIntoView();
    const mark = this.#part("mark.likeliest");
    if (mark) reveal(mark);
  }

  #wait(signal, follow) {
    let seconds = 0;
    const say = (text) => (this.#part(".waiting span").textContent = text);
    say("Waiting for the server…");
    const timer = setInterval(() => {
      if (++seconds === 1 && follow) this.#bringIntoView();
      const advice = seconds >= SLOW_SECONDS ? " It may be busy or stuck: you can keep waiting, or cancel and try again." : "";
      say(`No answer yet, after ${seconds} s.${advice}`);
    }, 1000);
    signal.onabort = () => clearInterval(timer);
    this.#part(".waiting").hidden = false;
    this.#part(".empty").hidden = this.#part(".failure").hidden = true;
    this.#markStale();
  }

  /** Says whether the mistake lies in one of the form's boxes, which then has the focus. */
  showMistake(error) {
    const known = error instanceof Mistake;
    if (!known) console.error(error);
    const field = this.#show([], known ? error : new Mistake("The server's reply can't be shown. Reload the page, and try again."));
    if (field) focusAt(field, error.message);
    return Boolean(field);
  }

  #show(cards, mistake) {
    this.#running?.abort();
    this.#running = null;
    const wrong = this.fields.find((field) => field.name === mistake?.field);
    for (const field of this.form.querySelectorAll("textarea")) {
      field.ariaInvalid = String(field === wrong);
      Object.assign(this.#part(`#${field.id}-error`), { hidden: field !== wrong, textContent: field === wrong ? mistake.message : "" });
    }
    const failure = mistake && !wrong ? mistake.message : "";
    Object.assign(this.#part(".failure"), { hidden: !failure, textContent: failure });
    this.#part(".key").hidden = mistake?.field !== "key";
    this.#part(".waiting").hidden = true;
    this.#part(".empty").hidden = Boolean(cards.length || failure);
    this.#part(".cards").replaceChildren(...cards);
    this.#part(".spoken").textContent = this.#part(".guard h2")?.textContent ?? (cards.length ? "The answers are ready." : "");
    this.#markStale();
    return wrong;
  }

  #markStale() {
    const isStale = this.#part(".cards").hasChildNodes() && !same(this.values, this.#answered);
    this.#part(".stale").hidden = !isStale || Boolean(this.#running);
    this.#part(".cards").classList.toggle("old", isStale || Boolean(this.#running));
    this.#part(".cards").ariaBusy = String(Boolean(this.#running));
  }

  #bringIntoView() {
    const outcome = this.#part(".outcome");
    const { top } = outcome.getBoundingClientRect();
    if (top < 0 || top > innerHeight / 2) outcome.scrollIntoView();
  }

  async #copy(button, label) {
    const view = this.#part(".snippet");
    try {
      view.textContent = snippets[button.value](await this.tool.request(this.values));
    } catch (error) {
      this.showMistake(error);
      return;
    }
    view.hidden = false;
    // Without HTTPS, a page on another machine has no clipboard.
    const copied = await navigator.clipboard?.writeText(view.textContent).then(() => true, () => false);
    if (!copied) getSelection().selectAllChildren(view);
    button.textContent = copied ? "Copied" : "Selected below";
    setTimeout(() => (button.textContent = label), 1500);
  }
}
