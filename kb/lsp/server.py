"""Speaks the Language Server Protocol, on pygls. It only translates to and from a `Document`."""

import asyncio
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from urllib.parse import unquote

from kb.checking.on_text import analyse
from kb.extras import needs_extra
from kb.grammar.messages import KbError
from kb.grammar.problems import Problem
from kb.grammar.syntax.statements import TextRange
from kb.lsp.document import Document, Edit

with needs_extra("lsp"):
    from lsprotocol import types
    from pygls.exceptions import JsonRpcException
    from pygls.lsp.server import LanguageServer

_PAUSE_SECONDS = 0.15
_MOST_FIXED = 5
"""Each fix is tried on the whole text, so only so many problems of a selection get theirs."""
_TOKEN_TYPES = {
    "keyword": "keyword",
    "comment": "comment",
    "text": "string",
    "number": "number",
    "column": "variable",
    "definition": "function",
    **dict.fromkeys(("label", "stage"), "type"),
    **dict.fromkeys(("category", "term", "concept", "scale"), "enumMember"),
}
_LEGEND = list(dict.fromkeys(_TOKEN_TYPES.values()))


class RuleServer(LanguageServer):
    """Editors send the whole text, since pygls would apply changes by other line breaks than theirs."""

    def __init__(self) -> None:
        super().__init__("kb", version("kb-rules"), types.TextDocumentSyncKind.Full)
        self.checker = ThreadPoolExecutor(1)
        self.problems: dict[str, tuple[str, tuple[Problem, ...]]] = {}
        self.documents: dict[str, tuple[str, Document]] = {}

    def text(self, uri: str) -> str | None:
        opened = self.workspace.text_documents.get(unquote(uri))
        return opened.source if opened else None

    def document(self, uri: str) -> Document:
        text = self.text(uri) or ""
        if uri not in self.documents or self.documents[uri][0] != text:
            self.documents[uri] = text, Document(text)
        return self.documents[uri][1]

    def place(self, uri: str, position: types.Position) -> tuple[int, int]:
        lines = self.document(uri).lines
        # With its line break, a line's very end counts as inside it.
        line = lines[position.line] + "\n" if position.line < len(lines) else ""
        own = self.workspace.position_codec.position_from_client_units(
            [line], types.Position(0, position.character)
        )
        return position.line + 1, own.character + 1

    def range(self, document: Document, span: TextRange) -> types.Range:
        start, end = (
            types.Position(max(line - 1, 0), max(column - 1, 0)) for line, column in (span[:2], span[2:])
        )
        return self.workspace.position_codec.range_to_client_units(document.lines, types.Range(start, end))

    def edits(self, uri: str, edits: Iterable[Edit]) -> list[types.TextEdit]:
        document = self.document(uri)
        return [types.TextEdit(self.range(document, span), text) for span, text in edits]

    def diagnostic(self, document: Document, problem: Problem) -> types.Diagnostic:
        return types.Diagnostic(
            self.range(
                document, TextRange(problem.line, problem.column, problem.end_line, problem.end_column)
            ),
            problem.message + (f"\nFix: {problem.fix}" if problem.fix else ""),
            types.DiagnosticSeverity[problem.severity.title()],
            problem.code,
            source="kb",
        )


server = RuleServer()


@server.feature(types.TEXT_DOCUMENT_DID_OPEN)
@server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
async def check(params: types.DidOpenTextDocumentParams | types.DidChangeTextDocumentParams) -> None:
    """Checks after a pause in typing, and in a thread, so that completion never waits for the checks."""
    uri = params.text_document.uri
    text = server.text(uri)
    await asyncio.sleep(_PAUSE_SECONDS)

    def problems_if_current() -> tuple[Problem, ...]:
        return analyse(text).problems if text and text == server.text(uri) else ()

    problems = await asyncio.get_running_loop().run_in_executor(server.checker, problems_if_current)
    if text is not None and text == server.text(uri):
        server.problems[uri], document = (text, problems), server.document(uri)
        found = [server.diagnostic(document, each) for each in problems]
        server.text_document_publish_diagnostics(
            types.PublishDiagnosticsParams(uri, found, params.text_document.version)
        )


@server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
def close(params: types.DidCloseTextDocumentParams) -> None:
    uri = params.text_document.uri
    server.problems.pop(uri, None)
    server.documents.pop(uri, None)
    server.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, []))


@server.feature(types.TEXT_DOCUMENT_CODE_ACTION, types.CodeActionOptions([types.CodeActionKind.QuickFix]))
def quick_fixes(params: types.CodeActionParams) -> list[types.CodeAction]:
    uri, lines = params.text_document.uri, range(params.range.start.line + 1, params.range.end.line + 2)
    document, (checked, problems) = server.document(uri), server.problems.get(uri, (None, ()))
    problems = problems if checked == server.text(uri) else document.analysis.problems
    return [
        types.CodeAction(
            title,
            types.CodeActionKind.QuickFix,
            [server.diagnostic(document, problem)],
            edit=types.WorkspaceEdit({uri: server.edits(uri, [edit])}),
        )
        for problem in [each for each in problems if each.line in lines][:_MOST_FIXED]
        for title, edit in document.fixes(problem)
    ]


@server.feature(types.TEXT_DOCUMENT_SEMANTIC_TOKENS_FULL, types.SemanticTokensLegend(_LEGEND, []))
def colours(params: types.SemanticTokensParams) -> types.SemanticTokens:
    document, data, last = server.document(params.text_document.uri), list[int](), types.Position(0, 0)
    for span, style in document.colours():
        own = server.range(document, span)
        lines, column = own.start.line - last.line, own.start.character
        data += lines, column if lines else column - last.character, own.end.character - column
        data += _LEGEND.index(_TOKEN_TYPES[style]), 0
        last = own.start
    return types.SemanticTokens(data)


@server.feature(types.TEXT_DOCUMENT_COMPLETION, types.CompletionOptions(['"', "("]))
def complete(params: types.CompletionParams) -> list[types.CompletionItem]:
    uri = params.text_document.uri
    document = server.document(uri)
    span, choices = document.completions(*server.place(uri, params.position))
    typed, kinds = (
        server.range(document, span),
        {each.name.lower(): each for each in types.CompletionItemKind},
    )
    is_quoting = (
        document.lines[span.line - 1 : span.line]
        and document.lines[span.line - 1][span.column - 1 :][:1] == '"'
    )
    return [
        types.CompletionItem(
            text,
            kind=kinds.get(_TOKEN_TYPES[kind].lower()),
            filter_text=('"' if is_quoting else "") + text.lstrip('"'),
            text_edit=types.TextEdit(typed, text),
        )
        for text, kind in choices
    ]


@server.feature(types.TEXT_DOCUMENT_HOVER)
def hover(params: types.HoverParams) -> types.Hover | None:
    uri = params.text_document.uri
    text = server.document(uri).description_at(*server.place(uri, params.position))
    return types.Hover(types.MarkupContent(types.MarkupKind.PlainText, text)) if text else None


@server.feature(types.TEXT_DOCUMENT_DEFINITION)
def definition(params: types.DefinitionParams) -> types.Location | None:
    uri = params.text_document.uri
    found = server.document(uri).declaration_at(*server.place(uri, params.position))
    return types.Location(uri, server.range(server.document(uri), found.span)) if found else None


@server.feature(types.TEXT_DOCUMENT_PREPARE_RENAME)
def prepare_rename(params: types.PrepareRenameParams) -> types.PrepareRenamePlaceholder | None:
    uri = params.text_document.uri
    if not (found := server.document(uri).analysis.mention_at(*server.place(uri, params.position))):
        return None
    return types.PrepareRenamePlaceholder(server.range(server.document(uri), found.span), found.symbol.name)


@server.feature(types.TEXT_DOCUMENT_RENAME)
def rename(params: types.RenameParams) -> types.WorkspaceEdit | None:
    uri = params.text_document.uri
    if not (found := server.document(uri).analysis.mention_at(*server.place(uri, params.position))):
        return None
    try:
        edits = server.document(uri).renaming(found.symbol, params.new_name)
    except KbError as error:
        raise JsonRpcException(str(error), types.LSPErrorCodes.RequestFailed) from None
    return types.WorkspaceEdit({uri: server.edits(uri, edits)})


@server.feature(types.TEXT_DOCUMENT_FORMATTING)
def formatting(params: types.DocumentFormattingParams) -> list[types.TextEdit]:
    return server.edits(params.text_document.uri, server.document(params.text_document.uri).formatting())
