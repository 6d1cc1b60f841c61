// Users' text only ever goes into text nodes and form values.
const byId = (id) => document.getElementById(id);
let shown = null; // The description of the version that the form was made from.
let inputs = new Map(); // Each attribute's control.
let turn = 0; // Rises with each action, so that a late reply to an earlier one is dropped.

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

async function call(path, body) {
  const own = turn;
  const token = byId("token").value.trim();
  const headers = { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) };
  const response = await fetch(path, { method: body ? "POST" : "GET", headers, body });
  const content = await response.json();
  if (own !== turn) throw new Error("superseded");
  byId("sign-in").hidden = response.status !== 401;
  if (response.status === 401) throw new Error(token ? "That token is wrong." : "This service needs its token.");
  if (!response.ok) throw new Error(content.error.message);
  return content;
}

// An answer is shown only beside the values that gave it.
function clearOutcome() {
  byId("answer").hidden = byId("problem").hidden = true;
  return ++turn;
}

async function attempt(action) {
  const own = clearOutcome();
  try {
    await action();
  } catch (error) {
    if (own === turn) Object.assign(byId("problem"), { textContent: error.message, hidden: false });
  }
}

async function listNames() {
  const bases = await call("knowledge-bases");
  if (!bases.length) throw new Error("The store holds no rules yet. Save some, then reload this page.");
  byId("name").replaceChildren(...bases.map(({ name }) => new Option(name, name)));
  byId("case").hidden = false;
  await pickName();
}

const describe = () => call(`knowledge-bases/${encodeURIComponent(byId("name").value)}`);

async function pickName() {
  shown = null;
  inputs = new Map();
  byId("about").replaceChildren();
  byId("fields").replaceChildren();
  showForm(await describe());
}

function showForm(description) {
  const earlier = inputs;
  shown = description;
  inputs = new Map();
  byId("about").textContent = `Version ${shown.version} decides ${shown.target}. Leave blank what is not known.`;
  byId("fields").replaceChildren(...shown.attributes.map(field));
  for (const [name, input] of inputs) input.value = earlier.get(name)?.value ?? "";
}

// Numbers and dates are sent as typed, so that kb reads them as it reads a table's cells.
function field({ name, required, categories, closed, hint }, place) {
  const id = `field-${place}`;
  const options = categories.map((each) => new Option(each, each));
  const input = closed ? element("select", { id }, new Option("", ""), ...options) : element("input", { id });
  const row = element("div", {}, element("label", { htmlFor: id }, name, required ? " (required)" : ""), input);
  if (!closed && options.length) {
    row.append(element("datalist", { id: `${id}-values` }, ...options));
    input.setAttribute("list", `${id}-values`);
  }
  if (hint) {
    row.append(element("small", { id: `${id}-hint` }, hint));
    input.setAttribute("aria-describedby", `${id}-hint`);
  }
  inputs.set(name, input);
  return row;
}

async function decide() {
  const newest = await describe();
  const fieldsDiffer = JSON.stringify(newest.attributes) !== JSON.stringify(shown?.attributes);
  if (fieldsDiffer || newest.version !== shown.version) showForm(newest);
  if (fieldsDiffer) throw new Error(`Version ${shown.version} has other fields. Check them, and decide again.`);
  const values = Object.fromEntries([...inputs].map(([name, input]) => [name, input.value || null]));
  const path = `decide/${encodeURIComponent(shown.name)}@${shown.version}?explain=true&scores=true`;
  showAnswer(await call(path, JSON.stringify(values)));
}

// As elsewhere in kb, a share never rounds to 0% or 100%.
function percent(share) {
  const value = share > 0 && share < 1 ? Math.min(Math.max(100 * share, 0.1), 99.9) : 100 * share;
  return `${value.toFixed(1)}%`;
}

function showAnswer(answer) {
  const facts = [
    ["Confidence", answer.confidence === null ? null : percent(answer.confidence)],
    ["Rule", answer.rule],
    ["Points", answer.points],
    ...shown.others.map(({ name, key }) => [name, answer[key] ?? "Undecided"]),
    ...Object.entries(answer.scores).map(([name, score]) => [`Score of ${name}`, percent(score)]),
    ["Version", answer.version],
  ].filter(([, value]) => value !== null && value !== undefined);
  byId("target").textContent = shown.target;
  byId("decision").textContent = answer.decision ?? "Undecided";
  byId("facts").replaceChildren(...facts.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]));
  byId("explanation").textContent = answer.explanation;
  byId("answer").hidden = false;
}

for (const [id, action] of [["sign-in", listNames], ["case", decide]]) {
  byId(id).addEventListener("submit", (event) => {
    event.preventDefault();
    attempt(action);
  });
}
byId("name").addEventListener("change", () => attempt(pickName));
byId("fields").addEventListener("input", clearOutcome);
attempt(listNames);
