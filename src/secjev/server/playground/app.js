// Users' text only ever reaches the page through textContent.
const $ = (id) => document.getElementById(id);

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

// The request keeps the text as it was typed, so that the server sees repeated keys and long numbers as they are.
function readRequest() {
  const typed = $("state").value.trim();
  const stateJson = /^[[{]/.test(typed) ? typed : JSON.stringify($("state").value);
  const parse = (name, text) => {
    try {
      return JSON.parse(text);
    } catch (error) {
      throw new Error(`${name}: not valid JSON. ${error.message}`);
    }
  };
  const body = (questionsJson) => `{"state": ${stateJson},\n"questions": ${questionsJson}}`;
  return {
    state: parse("State", stateJson),
    questions: parse("Questions", $("questions").value),
    text: body($("questions").value.trim()),
    with: (questions) => body(JSON.stringify(questions)),
  };
}

async function post(route, body) {
  const key = $("key").value.trim();
  const headers = { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) };
  const response = await fetch(route, { method: "POST", headers, body }).catch(() => {
    throw new Error("The server can't be reached.");
  });
  const reply = await response.json();
  if (response.ok) return reply;
  if (response.status === 401) $("key-row").hidden = false;
  const { detail } = reply;
  throw new Error(detail.message ?? detail.map((each) => `${each.loc.slice(1).join(".")}: ${each.msg}`).join("\n"));
}

const probabilities = (answer) => answer.probabilities ?? { yes: answer.noul, no: 1 - answer.noul };

function largestChange(answer, other) {
  const others = probabilities(other);
  return Math.max(...Object.entries(probabilities(answer)).map(([key, p]) => Math.abs(p - others[key])));
}

function shuffle(question) {
  if (question.type !== "choice") return question; // levels have an order
  const options = Object.entries(question.criteria);
  for (let i = options.length - 1; i > 0; i--) {
    const j = Math.floor(Math.random() * i); // below i, so that every option moves
    [options[i], options[j]] = [options[j], options[i]];
  }
  return { ...question, criteria: Object.fromEntries(options) };
}

const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));
const note = (text) => element("p", "note", text);

function answerCard(name, question, answer, notes) {
  const badge = answer.x_familiar ? element("span", "badge ok", "familiar") : element("span", "badge review", "unfamiliar");
  const card = element("article", answer.x_familiar ? "answer" : "answer unfamiliar", element("h2", "", name, badge));
  if (question.instructions) card.append(note(asText(question.instructions)));
  const options = Object.entries(probabilities(answer));
  const top = Math.max(...options.map(([, p]) => p));
  if (answer.type === "choice") options.sort((a, b) => b[1] - a[1]);
  for (const [key, p] of options) {
    const fill = element("div", "");
    fill.style.width = `${100 * p}%`;
    const label = element("span", "", answer.legend ? `${key}: ${asText(answer.legend[key])}` : key);
    const figure = element("output", "", `${(100 * p).toFixed(1)}%`);
    card.append(element("div", p === top ? "option top" : "option", label, element("div", "bar", fill), figure));
  }
  if (!answer.x_familiar) card.append(note("The model wasn't trained on this question, or can't read this state. Don't rely on it."));
  if (answer.x_answered_by) card.append(note(`Answered by ${answer.x_answered_by}.`));
  if (answer.x_escalation_error) card.append(note(`The escalation failed: ${answer.x_escalation_error}`));
  card.append(...notes.map(note));
  return card;
}

function guardCard(check) {
  const characters = [...check.text]; // the server counts code points
  const text = element("pre", "");
  let end = 0;
  for (const [from, to] of check.spans) {
    text.append(characters.slice(end, from).join(""), element("mark", "", characters.slice(from, to).join("")));
    end = to;
  }
  text.append(characters.slice(end).join(""));
  const title = element("h2", "", "Guard", element("span", `badge ${check.verdict}`, check.verdict));
  return element("article", "guard", title, note(`${check.reason[0].toUpperCase()}${check.reason.slice(1)}.`), text);
}

async function cards(request, answers) {
  const { state, questions } = request;
  const made = [];
  if (state?.untrusted_tool_response != null) {
    const asked = { response: state.untrusted_tool_response, request: state.trusted_user_request, call: state.tool_call };
    made.push(guardCard(await post("v1/guard", JSON.stringify(asked))));
  }
  const entries = Object.entries(questions);
  const reordered = Object.fromEntries(entries.map(([name, question]) => [name, shuffle(question)]));
  const shuffled = $("shuffled").checked && (await post("v1/systemone", request.with(reordered))).answers;
  for (const [name, question] of entries) {
    const notes = [];
    const moved = (other) => `no probability moves by more than ${largestChange(answers[name], other).toFixed(4)}.`;
    if ($("apart").checked) {
      notes.push(`Asked apart, ${moved((await post("v1/systemone", request.with({ it: question }))).answers.it)}`);
    }
    if (shuffled && question.type === "choice") {
      notes.push(`Shuffled to ${Object.keys(reordered[name].criteria).join(", ")}: ${moved(shuffled[name])}`);
    }
    made.push(answerCard(name, question, answers[name], notes));
  }
  return made;
}

function show(error, status = "", made = []) {
  $("error").hidden = !error;
  $("error").textContent = error?.message ?? "";
  $("status").textContent = status;
  $("answers").replaceChildren(...made);
  $("results").ariaBusy = "false";
}

let latest = 0;

async function ask() {
  const turn = ++latest;
  $("results").ariaBusy = "true";
  $("snippet").hidden = true;
  try {
    const request = readRequest();
    const began = performance.now();
    const { model, answers, usage } = await post("v1/systemone", request.text);
    const status = `${model} read ${usage.input_tokens} tokens in ${Math.round(performance.now() - began)} ms`;
    const made = await cards(request, answers);
    if (turn === latest) show(null, status, made);
  } catch (error) {
    if (turn === latest) show(error);
  }
}

function python(value, indent = "") {
  if (value === null) return "None";
  if (typeof value === "boolean") return value ? "True" : "False";
  if (typeof value !== "object") return JSON.stringify(value);
  const inner = `${indent}    `;
  const isList = Array.isArray(value);
  const lines = Object.entries(value).map(([key, item]) => `${inner}${isList ? "" : `${JSON.stringify(key)}: `}${python(item, inner)},\n`);
  return `${isList ? "[" : "{"}\n${lines.join("")}${indent}${isList ? "]" : "}"}`;
}

const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
const snippets = {
  curl: ({ text }) =>
    `curl -s ${quoted(new URL("v1/systemone", location).href)} -H 'Content-Type: application/json'` +
    `${$("key-row").hidden ? "" : ' -H "Authorization: Bearer $SECJEV_API_KEY"'} -d ${quoted(text)}`,
  python: ({ state, questions }) =>
    `import secjev\n\nstate = ${python(state)}\nquestions = ${python(questions)}\n` +
    `print(secjev.load().ask(state, questions)["answers"])\n`,
};

for (const [id, make] of Object.entries(snippets)) {
  const label = $(id).textContent;
  $(id).addEventListener("click", async () => {
    try {
      $("snippet").textContent = make(readRequest());
    } catch (error) {
      return show(error);
    }
    $("snippet").hidden = false;
    // Without HTTPS, a page on another machine has no clipboard.
    const copied = await navigator.clipboard?.writeText($("snippet").textContent).then(() => true, () => false);
    if (!copied) getSelection().selectAllChildren($("snippet"));
    $(id).textContent = copied ? "Copied" : "Selected below";
    setTimeout(() => ($(id).textContent = label), 1500);
  });
}

$("form").addEventListener("submit", async (event) => {
  event.preventDefault();
  await ask();
  if ($("results").getBoundingClientRect().top > innerHeight / 2) $("results").scrollIntoView({ behavior: "smooth" });
});
$("form").addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) $("form").requestSubmit();
});
for (const id of ["apart", "shuffled"]) $(id).addEventListener("change", ask);

for (const pack of await (await fetch("packs.json")).json()) {
  const button = element("button", "", pack.name.replace("_", " "));
  button.addEventListener("click", () => {
    for (const other of $("packs").children) other.ariaPressed = String(other === button);
    $("summary").textContent = pack.summary;
    $("state").value = JSON.stringify(pack.state, null, 2);
    $("questions").value = JSON.stringify(pack.questions, null, 2);
    ask();
  });
  $("packs").append(button);
}
$("packs").firstChild.click();
