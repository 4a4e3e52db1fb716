"""Parses bash's grammar.

tree-sitter-bash only checks the result (see `cross_check`), since it misreads valid lines and reports no error: it can
join a command to the pipeline on the line before, end a heredoc early, and take a substitution for plain text.
"""

import re

from stopgo.coding.shell import syntax
from stopgo.coding.shell.scanner import WORD_ENDS, Scanner
from stopgo.coding.shell.syntax import Assignment, Node, Parameter, Redirect, Script, Word

_END = r"(?=[ \t\n;&|()<>]|\Z)"
_KEYWORD = re.compile(
    rf"(?:if|then|elif|else|fi|while|until|for|select|in|do|done|case|esac|function|coproc|time|[{{}}!]|\[\[|\]\]){_END}"
)
_REDIRECT = re.compile(r"([0-9]+|\{\w+\})?(<<<|<<-|<<|<>|<&|>&|>>|>\||<(?!\()|>(?!\())|()(&>>|&>)")
_ASSIGNMENT = re.compile(r"([A-Za-z_][A-Za-z0-9_]*)(\[[^\]\s]*\])?(\+?)=")
_FUNCTION = re.compile(r"""([^\s;&|()<>'"`$\\=]+)[ \t]*\([ \t]*\)""")
_FUNCTION_NAME = re.compile(r"""([^\s;&|()<>'"`$\\=]+)(?:[ \t]*\([ \t]*\))?""")
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_TIME_OPTIONS = re.compile(rf"(?:[ \t]+(?:-p|--){_END})*")
_CASE_END = re.compile(r";;&|;;|;&")
_TEST_OPERATOR = re.compile(r"[&|()]|[<>](?!\()")


class Parser(Scanner):
    """A recursive-descent parser for statements. `Scanner` reads the words in them."""

    def script(self, *closers: str) -> Script:
        statements = []
        with self.budget.nested():
            while statement := self.statement(*closers):
                statements.append(statement)
        return Script(statements)

    def statement(self, *closers: str) -> Node | None:
        """The next statement, with the heredocs that follow its line. None at a closer, or at the end."""
        self.skip_lines()
        if self.at >= len(self.text):
            if closers:
                raise self.malformed()
            return None
        if self._keyword() in closers or self.sees(*(closer for closer in closers if closer[0] in ");")):
            return None
        node = self._chain()
        if self.take("&"):
            node = syntax.Subshell(node)
        elif not self.sees(";;", ";&"):
            ended = self.take(";") or self.sees("\n", ")") or self.at >= len(self.text)
            if not ended and self._keyword() not in closers:
                raise self.malformed()
        self.skip_lines()
        return node

    def _chain(self) -> Node:
        first = self._pipeline()
        rest = []
        while self.sees("&&", "||"):
            operator = self.text[self.at : self.at + 2]
            self.at += 2
            self.skip_lines()
            rest.append((operator, self._pipeline()))
        return syntax.Chain(first, rest) if rest else first

    def _pipeline(self) -> Node:
        negated = False
        while (keyword := self._keyword()) in ("!", "time", "coproc"):
            self.at += len(keyword)
            self.match(_TIME_OPTIONS)
            negated ^= keyword == "!"
            if keyword == "coproc":
                with self.budget.nested():
                    return syntax.Subshell(self._pipeline())
        stages = [self._command()]
        while not self.sees("||") and (self.take("|&") or self.take("|")):
            self.skip_lines()
            stages.append(self._command())
        node = syntax.Pipeline(stages) if len(stages) > 1 else stages[0]
        return syntax.Negated(node) if negated else node

    def _command(self) -> Node:
        self.budget.spend()
        redirects: list[Redirect] = []
        node = self._compound() or self._simple(redirects)
        while redirect := self._redirect():
            redirects.append(redirect)
        return syntax.Redirected(node, redirects) if redirects else node

    def _compound(self) -> Node | None:
        keyword = self._keyword()
        if arithmetic := self.arithmetic():
            return syntax.Test([(arithmetic,)])
        if self.take("("):
            return syntax.Subshell(self._block(")"))
        if keyword in ("", "time"):
            named = self.match(_FUNCTION)
            return self._function(named[1]) if named else None
        self.at += len(keyword)
        self.skip_blanks()
        match keyword:
            case "{":
                return self._block("}")
            case "if":
                return self._if()
            case "while" | "until":
                return syntax.While(self._block("do"), self._block("done"))
            case "for" | "select":
                return self._for(chooses=keyword == "select")
            case "case":
                return self._case()
            case "[[":
                return self._test()
            case "function":
                return self._function(self._required(_FUNCTION_NAME)[1])
        raise self.malformed()

    def _simple(self, redirects: list[Redirect]) -> Node:
        assignments: list[Assignment] = []
        words: list[Word] = []
        while True:
            if redirect := self._redirect():
                redirects.append(redirect)
            elif not self._sees_word():
                break
            elif not words and (found := self.match(_ASSIGNMENT)):
                value = self._array() or (self.word() if self._sees_word() else ())
                if found[2]:
                    value = (Parameter("", True, "", (*self._inner(found[2][1:]).until("]"), *value)),)
                assignments.append(Assignment(found[1], value, bool(found[3])))
            else:
                words.append(self.word())
                if self.text[self.at - 1] == "=":
                    words[-1] += self._array()
        if not (assignments or words or redirects):
            raise self.malformed()
        return syntax.Simple(assignments, words)

    def _array(self) -> Word:
        """`(a b c)` in an assignment. Its elements are kept for the commands in them, but its value is unknown."""
        if not self.take("("):
            return ()
        parts: list[syntax.Part] = []
        self.skip_lines()
        while not self.take(")"):
            parts += self.word()
            self.skip_lines()
        parts += self.word() if self._sees_word() else ()
        return (Parameter("", True, "", tuple(parts)),)

    def _redirect(self) -> Redirect | None:
        self.skip_blanks()
        if not (found := self.match(_REDIRECT)):
            return None
        self.skip_blanks()
        redirect = Redirect(found[1] or "", found[2] or found[4], self.word())
        if redirect.operator in ("<<", "<<-"):
            self.await_heredoc(redirect)
        return redirect

    def _function(self, name: str) -> Node:
        self.skip_lines()
        with self.budget.nested():
            return syntax.Function(name, self._command())

    def _if(self) -> Node:
        branches: list[tuple[Node, Node]] = []
        while not branches or self._take_keyword("elif"):
            branches.append((self._block("then"), self.script("elif", "else", "fi")))
        self._take_keyword("else")
        return syntax.If(branches, self._block("fi"))

    def _for(self, *, chooses: bool) -> Node:
        if arithmetic := self.arithmetic():
            return syntax.While(syntax.Test([(arithmetic,)]), self._loop_body())
        name = self._required(_NAME)[0]
        self.skip_lines()
        words: list[Word] = [(Parameter("@", True),)]
        if self._take_keyword("in"):
            words = []
            self.skip_blanks()
            while self._sees_word():
                words.append(self.word())
                self.skip_blanks()
        return syntax.For(name, [*words, (Parameter("", False),)] if chooses else words, self._loop_body())

    def _loop_body(self) -> Node:
        self.skip_blanks()
        self.take(";")
        self.skip_lines()
        if self._take_keyword("{"):
            return self._block("}")
        self._expect("do")
        return self._block("done")

    def _case(self) -> Node:
        words = [self.word()]
        falls_through = False
        bodies: list[Node] = []
        self.skip_lines()
        self._expect("in")
        self.skip_lines()
        while not self._take_keyword("esac"):
            self.take("(")
            while True:
                self.skip_blanks()
                words.append(self.word())
                self.skip_blanks()
                if not self.take("|"):
                    break
            self._expect(")")
            bodies.append(self.script(";;", ";&", "esac"))
            ending = self.match(_CASE_END)
            falls_through |= bool(ending and ending[0] != ";;")
            self.skip_lines()
        return syntax.Case(syntax.Test(words), bodies, falls_through)

    def _test(self) -> Node:
        words: list[Word] = []
        while not self._take_keyword("]]"):
            # In a regular expression, a `#` after a bracket starts no comment.
            if not self.match(_TEST_OPERATOR) or self.sees("#"):
                words.append(self.word())
            self.budget.spend()
            self.skip_lines()
        return syntax.Test(words)

    def _block(self, closer: str) -> Script:
        body = self.script(closer)
        self._expect(closer)
        return body

    def _expect(self, closer: str) -> None:
        if not (self.take(")") if closer == ")" else self._take_keyword(closer)):
            raise self.malformed()

    def _keyword(self) -> str:
        self.skip_blanks()
        found = _KEYWORD.match(self.text, self.at)
        return found[0] if found else ""

    def _take_keyword(self, keyword: str) -> bool:
        return self._keyword() == keyword and self.take(keyword)

    def _sees_word(self) -> bool:
        return self.at < len(self.text) and (self.text[self.at] not in WORD_ENDS or self.sees("<(", ">("))
