// CodeMirror for rule text. See editor.py for the other side.
import * as CM from "nicegui-codemirror";

const PAUSE_MS = 120;
const CHARACTERS_FOR_ONE_MORE_MS = 2000;
const FEW_LINES = 14;
const PIECES = /[^]{1,100000}/gu;

// Python counts columns in code points, and CodeMirror in UTF-16 units.
function offset(doc, [number, column]) {
  const line = doc.line(Math.min(Math.max(number, 1), doc.lines));
  return line.from + [...line.text].slice(0, Math.max(column - 1, 0)).join("").length;
}

function highlighting(pattern) {
  const matcher = new CM.MatchDecorator({
    regexp: new RegExp(pattern, "g"),
    decoration: ({ groups }) => CM.Decoration.mark({ class: `kb-${Object.keys(groups).find((key) => groups[key])}` }),
  });
  const plugin = (view) => ({
    marks: matcher.createDeco(view),
    update(update) {
      if (update.docChanged || update.viewportChanged) this.marks = matcher.createDeco(update.view);
    },
  });
  return CM.ViewPlugin.define(plugin, { decorations: ({ marks }) => marks });
}

const setProblems = CM.StateEffect.define();
const problems = CM.StateField.define({
  create: () => CM.Decoration.none,
  update: (marks, { effects, changes }) => effects.find((each) => each.is(setProblems))?.value ?? marks.map(changes),
  provide: (field) => CM.EditorView.decorations.from(field),
});

const problemTips = CM.hoverTooltip((view, pos) => {
  const texts = [];
  view.state.field(problems).between(pos, pos, (from, to, { spec }) => void (spec.text && texts.push(spec.text)));
  const dom = Object.assign(document.createElement("div"), { className: "kb-tip", textContent: texts.join("\n\n") });
  return texts.length ? { pos, create: () => ({ dom }) } : null;
});

export default {
  template: "<div></div>",
  props: { initial: String, start: Number, pattern: String },
  mounted() {
    Object.assign(this, { edition: 0, typed: 0, names: [], timer: null });
    const completion = [{ autocomplete: this.complete }];
    this.view = new CM.EditorView({
      doc: this.initial,
      parent: this.$el,
      extensions: [
        CM.basicSetup,
        CM.EditorView.lineWrapping,
        CM.EditorView.contentAttributes.of({ "aria-label": "Rule text" }),
        CM.EditorState.languageData.of(() => [...completion, { commentTokens: { line: "#" } }]),
        CM.EditorView.updateListener.of(this.updated),
        CM.EditorView.domEventHandlers({ blur: this.flush }),
        highlighting(this.pattern),
        problems,
        problemTips,
      ],
    });
    if (this.start > FEW_LINES) {
      const { from } = this.view.state.doc.line(this.start);
      this.view.dispatch({ effects: CM.EditorView.scrollIntoView(from, { y: "start", yMargin: 70 }) });
    }
    addEventListener("keydown", this.shortcut);
    addEventListener("beforeunload", this.flush);
  },
  methods: {
    updated({ docChanged, selectionSet, state }) {
      if (docChanged && !this.isReplacing) {
        this.typed += 1;
        clearTimeout(this.timer);
        this.timer = setTimeout(this.flush, PAUSE_MS + state.doc.length / CHARACTERS_FOR_ONE_MORE_MS);
      }
      const { from, to } = state.selection.main;
      const lines = [from, Math.max(from, to - 1)].map((each) => state.doc.lineAt(each).number);
      if ((selectionSet || docChanged) && `${lines}` !== `${this.lines}`) this.$emit("lines", (this.lines = lines));
    },
    flush() {
      if (this.timer === null) return;
      clearTimeout(this.timer);
      this.timer = null;
      const { edition, typed } = this;
      const pieces = this.view.state.doc.toString().toWellFormed().match(PIECES) ?? [""];
      pieces.forEach((text, place) => {
        this.$emit("piece", { text, place, isLast: place === pieces.length - 1, edition, typed });
      });
    },
    // Only the part that differs is replaced, so that the cursor stays where it is. A small change is shown.
    replace(text, edition, joins) {
      const old = this.view.state.doc.toString();
      let [from, tail] = [0, 0];
      const shorter = Math.min(old.length, text.length);
      while (from < shorter && old[from] === text[from]) from++;
      while (tail < shorter - from && old[old.length - 1 - tail] === text[text.length - 1 - tail]) tail++;
      clearTimeout(this.timer);
      Object.assign(this, { edition, typed: 0, timer: null, isReplacing: true });
      const insert = text.slice(from, text.length - tail);
      const isSmall = old !== text && insert.split("\n").length < FEW_LINES;
      this.view.dispatch({
        changes: { from, to: old.length - tail, insert },
        effects: isSmall ? CM.EditorView.scrollIntoView(from + insert.length, { yMargin: 40 }) : [],
        annotations: joins ? [] : CM.isolateHistory.of("full"),
      });
      this.isReplacing = false;
    },
    mark(marks, names, edition, typed) {
      this.names = names;
      if (edition !== this.edition || typed !== this.typed) return;
      const { doc } = this.view.state;
      const ranges = marks.flatMap(({ from, to, severity, text }) => {
        const [start, end] = [offset(doc, from), offset(doc, to)];
        const line = doc.lineAt(start);
        const [left, right] = start < end ? [start, end] : [line.from, line.to];
        const underline = left < right ? [CM.Decoration.mark({ class: `kb-${severity}`, text }).range(left, right)] : [];
        return [CM.Decoration.line({ class: `kb-${severity}-line` }).range(line.from), ...underline];
      });
      this.view.dispatch({ effects: setProblems.of(CM.Decoration.set(ranges, true)) });
    },
    // Nothing is offered for a finished name, so that Enter still starts a new line.
    complete(context) {
      const word = context.matchBefore(/[\p{L}_][\p{L}\p{N}_.]*/u);
      const before = context.state.sliceDoc(context.state.doc.lineAt(context.pos).from, context.pos);
      if (!word || before.includes("#") || this.names.includes(word.text)) return null;
      if (word.text.length < 3 && !context.explicit) return null;
      const options = this.names.filter((name) => name.startsWith(word.text)).map((label) => ({ label }));
      return { from: word.from, options };
    },
    async reveal(line, column) {
      await new Promise(requestAnimationFrame); // The editor may have been hidden until now.
      const anchor = offset(this.view.state.doc, [line, column]);
      this.view.dispatch({ selection: { anchor }, effects: CM.EditorView.scrollIntoView(anchor, { y: "center" }) });
      this.view.focus();
    },
    undo() {
      CM.undo(this.view);
      this.flush();
    },
    redo() {
      CM.redo(this.view);
      this.flush();
    },
    // Saving and undo work from anywhere on the page, except where a field has an undo of its own.
    shortcut(event) {
      if (!(event.ctrlKey || event.metaKey) || event.defaultPrevented) return;
      const key = event.key.toLowerCase();
      if (key === "s") event.preventDefault();
      if (document.querySelector(".q-dialog__inner:not([class*=leave])")) return;
      if (key === "s") {
        this.flush();
        this.$emit("save");
      } else if ("zy".includes(key) && !event.target.closest("input:not([type=checkbox]), textarea, .cm-editor")) {
        event.preventDefault();
        key === "y" || event.shiftKey ? this.redo() : this.undo();
      }
    },
  },
};
