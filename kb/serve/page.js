// Users' text only ever goes into text nodes and form values.
const byId = (id) => document.getElementById(id);
const PATIENCE_MS = 60_000;
const NO_ANSWER = "The service did not answer. What you typed is still here, so try again in a moment.";
const typed = new Map(); // For each name, what was typed for each attribute, in any of its versions.
let shown = null; // The description of the version that the form was made from.
let inputs = new Map(); // Each attribute's control.
let turn = 0; // Rises with each action, so that a late reply to an earlier one is dropped.

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// The service's messages are written for a terminal.
function sentence(message) {
  const text = message.replace(/`([^`]*)`/g, "“$1”");
  return text[0].toUpperCase() + text.slice(1) + (/[.?]$/.test(text) ? "" : ".");
}

async function call(path, body) {
  const own = turn;
  // A header cannot hold every letter that can be typed, and no token has such a letter.
  const token = byId("token").value.trim().replace(/[^!-~]/gu, encodeURIComponent);
  const headers = { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) };
  let response, content;
  try {
    const signal = AbortSignal.timeout(PATIENCE_MS);
    response = await fetch(path, { method: body ? "POST" : "GET", headers, body, signal });
    content = await response.json();
  } catch {
    throw new Error(NO_ANSWER);
  }
  if (own !== turn) throw new Error("superseded");
  byId("sign-in").hidden = response.status !== 401;
  if (response.ok) return content;
  if (response.status === 401) {
    byId("token").focus();
    throw new Error(token ? "That token is wrong." : "This service needs its token.");
  }
  if (!content?.error?.message) throw new Error(NO_ANSWER); // A proxy answered in its place.
  const { message, attributes } = content.error;
  if (attributes?.length) throw new Error(markFaults(attributes));
  throw new Error((response.status === 503 ? "The rules cannot be read just now. " : "") + sentence(message));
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
    if (own !== turn) return;
    Object.assign(byId("problem"), { textContent: error.message, hidden: false });
    // On a narrow screen the message is below the form, but a field that wants attention comes first.
    if (!document.activeElement.matches("#token, [aria-invalid]")) byId("problem").scrollIntoView({ block: "nearest" });
  }
}

function mark(input, message) {
  input.ariaInvalid = message ? "true" : null;
  Object.assign(byId(`${input.id}-fault`), { textContent: message, hidden: !message });
}

const titleOf = (name) => shown.attributes.find((each) => each.name === name).label ?? name;

function markFaults(faults) {
  for (const { name, message } of faults) mark(inputs.get(name), sentence(message));
  const first = inputs.get(faults[0].name);
  first.focus();
  first.scrollIntoView({ block: "center" });
  const names = new Intl.ListFormat("en").format(faults.map(({ name }) => `“${titleOf(name)}”`));
  return `No decision yet. Please correct ${names}.`;
}

// Keeps what is chosen, even if it is no longer on offer, so that nothing changes unseen.
function offer(select, options, chosen = select.value) {
  const isLacking = chosen && !options.some(({ value }) => value === chosen);
  select.replaceChildren(...options, ...(isLacking ? [new Option(chosen, chosen)] : []));
  if (chosen) select.value = chosen;
}

// Fetches the description of the chosen version, and brings both lists up to date.
async function describe() {
  const bases = await call("knowledge-bases");
  if (!bases.length) throw new Error("The store holds no rules yet. Save some, then reload this page.");
  offer(byId("name"), bases.map(({ name }) => new Option(name, name)));
  const name = byId("name").value;
  const { version: newest = 0, approved } = bases.find((each) => each.name === name) ?? {};
  const numbers = Array.from({ length: newest }, (_, place) => String(newest - place));
  const served = new Option(approved ? "Approved" : "Newest", "");
  offer(byId("version"), [served, ...numbers.map((each) => new Option(each, each))]);
  byId("case").hidden = false;
  const version = byId("version").value;
  return call(`knowledge-bases/${encodeURIComponent(name)}${version && `@${version}`}`);
}

const refresh = async () => showForm(await describe());

function pickName() {
  shown = null;
  inputs = new Map();
  for (const id of ["version", "about", "fields"]) byId(id).replaceChildren();
  return refresh();
}

function showForm(description) {
  shown = description;
  inputs = new Map();
  if (!typed.has(shown.name)) typed.set(shown.name, new Map());
  byId("about").textContent = `Version ${shown.version} decides ${shown.label ?? shown.target}. Leave blank what is not known.`;
  byId("fields").replaceChildren(...shown.attributes.map(field));
}

// Numbers and dates are sent as typed, so that kb reads them as it reads a table's cells.
function field({ name, label, required, categories, closed, hint }, place) {
  const id = `field-${place}`;
  const values = typed.get(shown.name);
  const options = categories.map((each) => new Option(each, each));
  const input = element(closed ? "select" : "input", { id });
  if (closed) offer(input, [new Option("", ""), ...options], values.get(name));
  else input.value = values.get(name) ?? "";
  const row = element("div", {}, element("label", { htmlFor: id }, label ?? name, required ? " (required)" : ""), input);
  if (!closed && options.length) {
    row.append(element("datalist", { id: `${id}-values` }, ...options));
    input.setAttribute("list", `${id}-values`);
  }
  row.append(element("p", { id: `${id}-fault`, className: "fault", hidden: true }));
  row.append(element("small", { id: `${id}-hint` }, hint));
  input.setAttribute("aria-describedby", `${id}-fault ${id}-hint`);
  input.addEventListener("input", () => {
    values.set(name, input.value);
    mark(input, "");
    clearOutcome();
  });
  inputs.set(name, input);
  return row;
}

async function decide() {
  const current = await describe();
  const fieldsDiffer = JSON.stringify(current.attributes) !== JSON.stringify(shown?.attributes);
  if (fieldsDiffer || current.version !== shown.version) showForm(current);
  if (fieldsDiffer) throw new Error(`Version ${shown.version} has other fields. Check them, and decide again.`);
  for (const input of inputs.values()) mark(input, "");
  const values = Object.fromEntries([...inputs].map(([name, input]) => [name, input.value || null]));
  const path = `decide/${encodeURIComponent(shown.name)}@${shown.version}?explain=true&scores=true`;
  showAnswer(await call(path, JSON.stringify(values)));
}

// As elsewhere in kb, a share never rounds to 0% or 100%.
function percent(share) {
  const value = share > 0 && share < 1 ? Math.min(Math.max(100 * share, 0.1), 99.9) : 100 * share;
  return `${value.toFixed(1)}%`;
}

function spelled(result, unit) {
  if (result === null || !unit) return result ?? "Undecided";
  return /^[A-Z]{0,2}\p{Sc}$/u.test(unit) ? `${result < 0 ? "-" : ""}${unit}${Math.abs(result)}` : `${result} ${unit}`;
}

function showAnswer(answer) {
  const facts = [
    ["Confidence", answer.confidence === null ? null : percent(answer.confidence)],
    ["Rule", answer.rule],
    ["Points", answer.points],
    ...shown.others.map(({ name, key, label, unit }) => [label ?? name, spelled(answer[key], unit)]),
    ...Object.entries(answer.scores).map(([name, score]) => [`Score of ${name}`, percent(score)]),
    ["Version", answer.version],
  ].filter(([, value]) => value !== null && value !== undefined);
  byId("target").textContent = shown.label ?? shown.target;
  byId("decision").textContent = spelled(answer.decision, shown.unit);
  byId("facts").replaceChildren(...facts.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]));
  byId("explanation").textContent = answer.explanation;
  byId("answer").hidden = false;
  // If the answer is taller than the screen, its top matters most.
  for (const id of ["answer", "target"]) byId(id).scrollIntoView({ block: "nearest" });
}

for (const [id, action] of [["sign-in", refresh], ["case", decide]]) {
  byId(id).addEventListener("submit", (event) => {
    event.preventDefault();
    attempt(action);
  });
}
byId("name").addEventListener("change", () => attempt(pickName));
byId("version").addEventListener("change", () => attempt(refresh));
attempt(refresh);
