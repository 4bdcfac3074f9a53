// Talking to the server, and the code that sends the same request from elsewhere.

/** What the user should change. `field` is the name of the box to change it in, if there is one. */
export class Mistake extends Error {
  constructor(message, field) {
    super(message);
    this.field = field;
  }
}

export const access = { key: "", needsKey: false };

const WITHOUT_REASON = {
  401: "A proxy in front of secjev wants you to log in. Reload the page.",
  403: "A proxy in front of secjev refuses the request. Reload the page, or ask whoever runs the proxy.",
  404: "A proxy in front of secjev doesn't pass this route on. It must pass on everything under this page's address.",
  413: "A proxy in front of secjev refuses a request of this size. Send less, or raise the proxy's limit.",
  429: "A proxy in front of secjev limits how often you may ask. Wait a little, and try again.",
  502: "A proxy can't reach secjev. See that “secjev serve” is running, and try again.",
  503: "A proxy can't reach secjev. See that “secjev serve” is running, and try again.",
  504: "A proxy gave up waiting for secjev. Try again, or send less.",
};

export const sentence = (text) => `${text[0].toUpperCase()}${text.slice(1)}.`;

async function exchange(route, options) {
  let response, text;
  try {
    response = await fetch(route, options);
    text = await response.text();
  } catch {
    throw new Mistake("The server can't be reached. See that “secjev serve” is still running, and try again.");
  }
  const reply = parsed(text);
  if (response.ok && reply) return reply;
  throw refusal(response.status, reply?.detail);
}

function refusal(status, detail) {
  if (Array.isArray(detail)) {
    const field = detail[0].loc[1];
    const own = detail.filter(({ loc }) => loc[1] === field);
    return new Mistake(own.map(({ loc, msg }) => placed(loc.slice(2).join("."), msg)).join("\n"), field);
  }
  if (!detail?.error_type) {
    const advice = WITHOUT_REASON[status] ?? "The reply is not from secjev. Reload the page, or look at the proxy in front of it.";
    return new Mistake(`${advice} (HTTP ${status})`);
  }
  if (detail.error_type === "authentication_error") {
    access.needsKey = true;
    return new Mistake(`${access.key ? "That key is wrong" : "This server needs a key"}. Enter the server's SECJEV_API_KEY.`, "key");
  }
  const [, field, place, problem] = /^(response|state|questions)\.?(.*?): (has .*)/s.exec(detail.message) ?? [];
  return field ? new Mistake(`${placed(place, problem)} Shorten it.`, field) : new Mistake(sentence(detail.message));
}

const placed = (place, problem) => (place ? `${place}: ${problem}.` : sentence(problem.replace(/^(has|is|must) /, "it $&")));

/** The value of a JSON text, or undefined. */
export function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

export const get = (route) => exchange(route);

export async function post({ route, body }, signal) {
  if (/[^ -~]/.test(access.key)) throw new Mistake("The key holds a character that a key can't. Paste it again.", "key");
  const headers = { "Content-Type": "application/json", ...(access.key && { Authorization: `Bearer ${access.key}` }) };
  return exchange(route, { method: "POST", headers, body, signal });
}

export const isAboutJson = (error) => error.message.startsWith("Not valid JSON");

/** The first box whose text is no JSON, and why. Browsers may not say where, so the server is asked about each text. */
export async function brokenJson(boxes, signal) {
  for (const [field, body] of Object.entries(boxes)) {
    const error = await post({ route: "v1/systemone", body }, signal).then(() => null, (refused) => refused);
    if (error?.field === "key") return error;
    if (error && isAboutJson(error)) return new Mistake(error.message, field);
  }
  return new Mistake("Not valid JSON.", Object.keys(boxes).at(-1));
}

// Both send the very text that the page sends, to the page's own server. No line of JSON is the word JSON, and JSON
// never has three double quotes in a row, so the text can't end its quotation.
export const snippets = {
  curl({ route, body }) {
    const url = new URL(route, location);
    const local = /^(localhost|127\.[\d.]+|\[::1\])$/.test(url.hostname) ? " --noproxy '*'" : "";
    const key = access.needsKey ? ' -H "Authorization: Bearer $SECJEV_API_KEY"' : "";
    return `curl -sS${local} '${url.href.replaceAll("'", "%27")}' -H 'Content-Type: application/json'${key} --data-binary @- <<'JSON'
${body}
JSON
`;
  },
  python({ route, body }) {
    const url = new URL(route, location);
    const kind = url.protocol === "https:" ? "HTTPSConnection" : "HTTPConnection";
    const key = access.needsKey ? ', "Authorization": "Bearer " + os.environ["SECJEV_API_KEY"]' : "";
    return `import json${key && "\nimport os"}
from http.client import ${kind}

body = r"""${body}"""
headers = {"Content-Type": "application/json"${key}}
server = ${kind}(${JSON.stringify(url.host)})
server.request("POST", ${JSON.stringify(url.pathname)}, body.encode(), headers)
print(json.load(server.getresponse()))
`;
  },
};
