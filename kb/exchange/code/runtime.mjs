// What grammar/graph/primitives.py and cases.py define, in JavaScript. An exported file gets a copy of those that
// it uses, so each stands alone between two blank lines. The export supplies the constants in capitals.


/** Keeps the values of the first offer that applies, or else the defaults. */
class First {
  constructor(...defaults) {
    this.values = defaults;
    this.isOpen = true;
  }

  offer(applies, ...values) {
    if (applies && this.isOpen) [this.values, this.isOpen] = [values, false];
  }
}


/** Keeps the offer whose first value is least. The earlier one wins a tie. */
class Least {
  constructor(...defaults) {
    this.values = defaults;
  }

  offer(applies, ...values) {
    if (applies && values[0] < this.values[0]) this.values = values;
  }
}


/** Keeps the offer whose first value is greatest. The earlier one wins a tie. */
class Greatest {
  constructor(...defaults) {
    this.values = defaults;
  }

  offer(applies, ...values) {
    if (applies && values[0] > this.values[0]) this.values = values;
  }
}


const missing = (value) => value === null || Number.isNaN(value);


const spelled = (category, spell) => (category === null ? null : spell(category));


const begins = (category, text) => category !== null && category.startsWith(text);


const ends = (category, text) => category !== null && category.endsWith(text);


const contains = (category, text) => category !== null && category.includes(text);


/** Below 0 if the category comes first, and NaN if it is missing. `<` would misplace characters beyond U+FFFF. */
function textOrder(category, text) {
  if (category === null) return NaN;
  let place = 0;
  while (place < text.length && category[place] === text[place]) place += 1;
  return (category.codePointAt(place) ?? -1) - (text.codePointAt(place) ?? -1);
}


const precedes = (category, text) => textOrder(category, text) < 0;


const precedesOrIs = (category, text) => textOrder(category, text) <= 0;


const follows = (category, text) => textOrder(category, text) > 0;


const followsOrIs = (category, text) => textOrder(category, text) >= 0;


const same = (left, right) => left !== null && left === right;


/** The nearest whole number. Halves go to even. */
function rint(value) {
  const whole = Math.round(value);
  return whole - value === 0.5 && whole % 2 ? whole - 1 : whole;
}


/** The value, or the bound if the value is lower or missing. */
const atLeast = (value, bound) => (value > bound ? value : bound);


const realPower = (base, exponent) => (Number.isNaN(base) ? NaN : base ** exponent);


/** How many reference rows are above this case in none of the columns. */
function rank(keys, columns) {
  return columns[0].filter((_, row) => keys.every((own, place) => own >= columns[place][row])).length;
}


const lookup = (index, table) => table[index] ?? NaN;


/** How many of the rising starts the number or the text reaches. */
function search(value, starts) {
  if (missing(value)) return NaN;
  let [low, high] = [0, starts.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (typeof value === "string" ? precedes(value, starts[middle]) : value < starts[middle]) high = middle;
    else low = middle + 1;
  }
  return low;
}


function slot(category, slots) {
  if (category === null) return NaN;
  return Object.hasOwn(slots, category) ? slots[category] : 0;
}


/** A case that cannot be read, or that the declarations refuse. */
export class CaseError extends Error {
  name = "CaseError";
}


/** The case's value for each attribute. A key may differ from its name in letter case and spaces. */
function read(input, attributes, unused) {
  const cells = cellsOf(input);
  const names = attributes.map((attribute) => attribute.name);
  let likeliest = { likeness: -1 };
  const values = attributes.map((attribute) => {
    const { name } = attribute;
    const found = cells.has(name) ? name : new Names(cells.keys()).find(name);
    if (found === name || (found !== null && !names.includes(found))) return readValue(cells.get(found), attribute);
    for (const derived of attribute.feeds ?? []) {
      if (new Names(cells.keys()).find(derived) !== null) {
        throw new CaseError(`\`${derived}\` is worked out by the rules, so give \`${name}\` in its place`);
      }
    }
    for (const [key, value] of cells) {
      const likeness = misnaming(key, value, attribute, [...names, ...unused]);
      if (likeness > likeliest.likeness) likeliest = { likeness, key, name };
    }
    return readValue(null, attribute);
  });
  if (likeliest.likeness >= 0) {
    throw new CaseError(
      `the rules have no attribute \`${likeliest.key}\`; did you mean \`${likeliest.name}\`? ` +
        `If \`${likeliest.name}\` is really missing, give it an empty value.`,
    );
  }
  return values;
}


/** An instance of a class is not taken, since values behind its getters would count as missing. */
function isCase(input) {
  if (input instanceof Map) return true;
  return input && typeof input === "object" && !Object.getPrototypeOf(Object.getPrototypeOf(input) ?? input);
}


function cellsOf(input) {
  if (!isCase(input)) throw new CaseError("a case is a plain object or a Map, from attribute to value");
  return new Map(input instanceof Map ? [...input].map(([key, value]) => [String(key), value]) : Object.entries(input));
}


/** The case with `loan.rate` in place of a `rate` inside `loan`. `members` has each prefix's names. */
function flattened(input, members) {
  const [cells, waiting, blanks] = [new Map(), [...cellsOf(input)], []];
  for (const [key, value] of waiting) {
    const isPrefix = Object.hasOwn(members, fold(key));
    if (isPrefix && isCase(value)) waiting.push(...[...cellsOf(value)].map(([name, inner]) => [`${key}.${name}`, inner]));
    else if (isPrefix && (value === null || value === undefined)) blanks.push(...members[fold(key)]);
    else if (cells.has(key)) throw new CaseError(`the case gives \`${key}\` twice`);
    else cells.set(key, value);
  }
  const absent = blanks.filter((name) => new Names(cells.keys()).find(name) === null);
  return new Map([...cells, ...absent.map((name) => [name, null])]);
}


/** How like an absent attribute's name a key is, or -1 if the key cannot be meant for it. */
function misnaming(key, value, absent, declared) {
  const text = value instanceof Date ? String(value) : cellText(value, key);
  if (new Names(declared).find(key) !== null) return -1;
  const [short, long] = [fold(key), fold(absent.name)].sort((a, b) => a.length - b.length);
  const left = [...long].reduce((rest, letter) => rest.replace(letter, ""), short);
  const likeness = (2 * (short.length - left.length)) / Math.max(short.length + long.length, 1);
  const isAlike = likeness >= 0.6 || (short.length >= 3 && long.includes(short));
  const suits = absent.kind === "category" && namesIn(absent, "categories").has(readCategory(text, absent));
  const isIdentifier =
    /(^|[^\p{L}\p{N}])(id|uu?id|guid|key|ref|reference|row|index|tag|name)$|^id[^\p{L}\p{N}]/iu.test(key) ||
    /[a-z]I[dD]$/.test(key);
  return likeness >= 0.8 || ((isAlike || suits) && !isIdentifier) ? likeness : -1;
}


/** A category or null, or else a number or NaN. Dates and times are counted in days. */
function readValue(value, attribute) {
  const { name, kind } = attribute;
  const codes = attribute["missing"] ?? [];
  if (kind === "category") {
    const category = readCategory(cellText(value, name), attribute, typeof value !== "string");
    return attribute.unlisted === "missing" && !attribute.categories.has(category) ? null : category;
  }
  const text = trimText(cellText(value, name));
  if (MISSING_NUMBERS.includes(text) || codes.includes(text)) return NaN;
  const isPercent = attribute.unit === "%";
  let number;
  if (kind === "number") number = readNumber(isPercent ? text.replace(/([\d.]) *%$/, "$1") : text);
  else number = kind === "date" ? readDate(text) : readTime(text, 0);
  if (number === null) {
    const wanted = { number: "a plain number", date: "a date such as 2024-03-01", time: "a time of day" };
    throw new CaseError(`\`${name}\` in the case: \`${text}\` is not ${wanted[kind]}`);
  }
  if (codes.includes(number)) return NaN;
  return isPercent && number > 0 && number <= 1 && !text.endsWith("%") ? AMBIGUOUS_PERCENT : number;
}


/** A value as a file would spell it. */
function cellText(value, key) {
  if (value === null || value === undefined || Number.isNaN(value)) return "";
  if (value instanceof Date) {
    throw new CaseError(`\`${key}\` in the case is a Date, whose day depends on the zone; give it as ISO text`);
  }
  if (Object(value) === value) throw new CaseError(`\`${key}\` in the case holds an object, not one value`);
  return String(value);
}


function readNumber(text) {
  if (/^(true|false)$/i.test(text)) return Number(text.toLowerCase() === "true");
  if (/^[-+]?inf(inity)?$/i.test(text)) return text[0] === "-" ? -Infinity : Infinity;
  return /^[-+]?(\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?$/i.test(text) ? Number(text) : null;
}


function readDate(text) {
  const parts = /^(\d{4})-(\d\d?)-(\d\d?)(?:[T ](.+))?$/.exec(text);
  if (!parts) return null;
  const [year, month, day] = parts.slice(1, 4).map(Number);
  const midnight = new Date(new Date(0).setUTCFullYear(year, month - 1, day));
  if (!year || midnight.getUTCMonth() !== month - 1) return null;
  return readTime(parts[4] ?? "0:00", midnight / 1000 / DAY);
}


/** The time that the clock showed, to the whole second. */
function readTime(text, days) {
  const parts = /^(\d\d?):([0-5]\d)(?::([0-5]\d)(?:\.\d+)?)? ?(?:Z|UTC|[-+][01]\d(?::?[0-5]\d)?)?$/.exec(text);
  const seconds = parts ? parts[1] * 3600 + parts[2] * 60 + Number(parts[3] ?? 0) : NaN;
  return seconds <= DAY ? (days * DAY + seconds) / DAY : null;
}


/** How many seconds the clock of a value that `read` took is ahead of UTC, or NaN if it names no zone. */
function utcoffset(input, name) {
  const zone = /:[\d.]+ ?(?:Z|UTC|([-+])(\d\d):?(\d\d)?)$/.exec(trimText(cellText(cellOf(input, name), name)));
  return zone ? ((zone[2] ?? 0) * 60 + Number(zone[3] ?? 0)) * (zone[1] === "-" ? -60 : 60) : NaN;
}


function onezone(input, names) {
  const zones = names.map((name) => utcoffset(input, name)).filter((zone) => !Number.isNaN(zone));
  if (new Set(zones).size > 1) {
    throw new CaseError("the case has times of day in different zones, which cannot be compared");
  }
}


function cellOf(input, name) {
  const cells = cellsOf(input);
  return cells.get(new Names(cells.keys()).find(name));
}


/** The category as the rules spell it, or null if it is missing, or else the text itself. */
function readCategory(text, attribute, isNumber = false) {
  const known = namesIn(attribute, "categories");
  if (known.has(text)) return text;
  const [cell, codes] = [trimText(text), namesIn(attribute, "missing")];
  if (known.has(cell)) return cell;
  if (MISSING_WORDS.includes(cell) || codes.has(cell)) return null;
  let category = known.find(cell);
  // The text `250.10` may be another code than `250.1`, and beside that one `250.0` another than `250`.
  const hasFraction = numberKey(cell)?.includes(".");
  if (isNumber || !isDecimal(cell) || !(hasFraction || known.by(isDecimal).has(true))) {
    category ||= findNumber(cell, known);
  }
  // Unless the rules list every category, `N` need not be the same as `F`.
  if (cell.length > 2 || /^no$/i.test(cell) || attribute.unlisted !== "text") category ||= findTruth(cell, known);
  // Beside words, `1.10` is more likely a version than the number 1.1.
  const isVersion = hasFraction && codes.by(numberKey).has(null);
  const isCode = codes.find(cell) || (!isVersion && findNumber(cell, codes));
  if (category || isCode) return category;
  return isNumber ? zeroPadded(cell, attribute) : cell;
}


/** A typed number with the zeros that it lost, so that 750 lies between `00700` and `00799`. */
function zeroPadded(number, { name, digits }) {
  const parts = digits && /^(\d+)(?:\.(\d+))?$/.exec(number);
  if (!parts) return number;
  const [, whole, fraction = ""] = parts;
  const codes = digits.map(([before, after]) => `${whole.padStart(before, "0")}.${fraction.padEnd(after, "0")}`);
  if (new Set(codes).size > 1) {
    throw new CaseError(`\`${name}\` in the case: ${number} may be several codes; give it as text`);
  }
  return codes[0].replace(/\.$/, "");
}


/** Known texts, which are found at once however many they are. */
class Names extends Set {
  groups = new Map();

  /** The texts for each value of the function. They are grouped on first use. */
  by(key) {
    if (!this.groups.has(key)) {
      const groups = new Map();
      for (const each of this) {
        const own = key(each);
        if (groups.has(own)) groups.get(own).push(each);
        else groups.set(own, [each]);
      }
      this.groups.set(key, groups);
    }
    return this.groups.get(key);
  }

  /** The text itself, or else the only known one that differs from it just in letter case and spaces. */
  find(text) {
    if (this.has(text)) return text;
    let alike = this.by(fold).get(fold(text)) ?? [];
    if (alike.length > 1) alike = alike.filter((each) => squeeze(each) === squeeze(text));
    return alike.length === 1 ? alike[0] : null;
  }
}


/** One of the attribute's lists, which becomes `Names` on first use. */
function namesIn(attribute, part) {
  if (!(attribute[part] instanceof Names)) attribute[part] = new Names(attribute[part]);
  return attribute[part];
}


/** Finds `1` from `1.0`, and `02134` from `2134`. */
function findNumber(cell, known) {
  const number = numberKey(cell);
  if (number === null || /^0\d/.test(cell)) return null;
  const alike = known.by(numberKey).get(number) ?? [];
  return alike.length === 1 ? alike[0] : null;
}


/** A decimal number in its shortest spelling. */
function numberKey(text) {
  const parts = /^([-+]?)(\d+)(?:(?:\.|,(?!\d{3}$))(\d+))?$/.exec(text);
  if (!parts || text.length >= 100) return null;
  const digits = `${parts[2].replace(/^0+/, "")}.${parts[3] ?? ""}`.replace(/\.?0*$/, "");
  return digits && parts[1] === "-" ? `-${digits}` : digits;
}


const isDecimal = (text) => /[.,]/.test(text) && numberKey(text) !== null;


/** Finds `yes` from `true` or `1`, where all the categories are such words. */
function findTruth(cell, known) {
  const groups = known.by(truthOf);
  if (groups.has(null)) return null;
  const alike = groups.get(truthOf(cell.replace(/^([01])(,00?|\.0+)$/, "$1"))) ?? [];
  return alike.length === 1 ? alike[0] : null;
}


const truthOf = (word) => (Object.hasOwn(TRUTHS, word.toLowerCase()) ? TRUTHS[word.toLowerCase()] : null);


function trimText(text) {
  let [start, stop] = [0, text.length];
  for (const unwanted of [/[\p{White_Space}\x1c-\x1f]/u, /[\0\u200b\ufeff]/, /[\p{White_Space}\x1c-\x1f]/u]) {
    while (start < stop && unwanted.test(text[start])) start += 1;
    while (start < stop && unwanted.test(text[stop - 1])) stop -= 1;
  }
  return text.slice(start, stop);
}


function normalised(text) {
  return text.replace(/[\uff01-\uff5e]/g, (wide) => String.fromCharCode(wide.charCodeAt(0) - 0xfee0)).normalize("NFC");
}


/** Going up and down again takes `ß` to `ss`. A dotless i is a letter of its own, and Cherokee folds upwards. */
function lowered(text) {
  if (/^[ -~]*$/.test(text)) return text.toLowerCase();
  return text.replace(/[^\u0131]/gu, (letter) => {
    const capital = letter.toLowerCase().toUpperCase();
    return /\p{Script=Cherokee}/u.test(letter) ? capital : capital.toLowerCase();
  });
}


const caseless = (text) => lowered(normalised(text));


const squeeze = (text) => normalised(trimText(text)).replace(/[\p{White_Space}\x1c-\x1f]/gu, "");


const fold = (text) => lowered(squeeze(text));


function refuse(input, name, fault, showsValue) {
  const value = showsValue ? `is \`${cellOf(input, name)}\`, ` : "";
  throw new CaseError(`the case is refused: \`${name}\` ${value}${fault}`);
}


const label = (index, labels) => labels[index] ?? null;


const figure = (number) => (Number.isNaN(number) ? null : number + 0);


/** A date as ISO text. It has a time of day unless that is midnight. */
function dated(days) {
  if (!(days >= FIRST_DAY && days <= LAST_MOMENT)) return null;
  const text = new Date(Math.round(days * DAY) * 1000).toISOString();
  return text.slice(0, 19).replace("T", " ").replace(" 00:00:00", "");
}


/** The classes of an `all` stage, from each rule's class and whether the rule lists it. */
function joined(classes, offers, single) {
  const given = offers.filter(([, applies]) => applies).map(([index]) => classes[index]);
  return given.join(CLASS_SEPARATOR) || single;
}


/** Each class's score, or nothing where no stage weighed the case. */
function scored(labels, scores) {
  const pairs = labels.map((own, index) => [own, scores[index] + 0]);
  return Object.fromEntries(pairs.filter(([, score]) => !Number.isNaN(score)));
}
