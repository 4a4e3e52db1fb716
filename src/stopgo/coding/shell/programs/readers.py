"""Programs that read the files that they are given."""

import re
from collections.abc import Callable

from stopgo.coding.actions.edits import Edit
from stopgo.coding.actions.partial import ANY, SOME, as_glob
from stopgo.coding.shell.invocation import Invocation, named
from stopgo.coding.shell.options import Syntax
from stopgo.coding.shell.programs.sed import substitutions_in
from stopgo.coding.shell.scope import Value, joined


def _reads(input_flags: str = "", output_flags: str = "", *, operands: bool = True) -> Callable[[Invocation], None]:
    """A handler for a program that reads its operands. The flags are those whose values are files."""

    def effects(run: Invocation) -> None:
        if operands:
            run.read(run.operands)
        run.read(run.arguments.values(input_flags))
        run.write(run.arguments.values(output_flags))

    return effects


def _cat(run: Invocation) -> None:
    run.read(run.operands)
    if not run.words:
        run.output = run.streams.input
    elif not any(word.text == "-" or word.text.startswith("/dev/") for word in run.words):
        run.output = Value(ANY, is_file=True)


def _filter(run: Invocation) -> None:
    run.read(run.operands[:1])
    run.write(run.operands[1:2])


def _diff(run: Invocation) -> None:
    run.read(run.operands, recursive=run.arguments.has("-r --recursive"))


def _after_script(run: Invocation, script_flags: str) -> list[Value]:
    """The files of a program whose first operand is a pattern or script, unless a flag gave that."""
    run.read(run.arguments.values("-f --file --from-file"))
    return run.operands if run.arguments.has(script_flags) else run.operands[1:]


def _grep(run: Invocation) -> None:
    arguments = run.arguments
    paths = _after_script(run, "-e --regexp -f --file --files")
    recurses = Value("recurse") in arguments.values("-d --directories")
    asked = recurses or arguments.has("-r -R --recursive --dereference-recursive")
    by_default = not run.program.endswith("grep")  # rg, ag and ack search folders without being asked.
    if not paths and (asked or (by_default and run.streams.input is None)):
        paths = [Value(".")]
    run.read(paths, recursive=asked or by_default, names_only=arguments.has("--files"))
    for wanted in arguments.values("--include -g --glob --iglob"):
        if not wanted.text.startswith("!"):
            run.read(Value(f"{path.text}/{SOME}/{as_glob(wanted.text)}") for path in paths)


def _sed(run: Invocation) -> None:
    # BSD sed takes the backup suffix as a word of its own.
    if run.arguments.has("-i") and run.operands and re.fullmatch(r"(\.\w+)?", run.operands[0].text):
        del run.operands[0]
    paths = _after_script(run, "-e --expression -f --file")
    run.read(paths)
    if run.arguments.has("-i -I --in-place"):
        script = joined(run.arguments.values("-e --expression") or run.operands[:1], "\n").text
        steps = substitutions_in(script, is_extended=run.arguments.has("-E -r"))
        is_plain = run.arguments.flags <= {"-i", "--in-place", "-e", "--expression", "-E", "-r", "--"}
        run.write(paths, edit=Edit(substitutions=steps if is_plain else None))


def _awk(run: Invocation) -> None:
    paths = [path for path in _after_script(run, "-f --file -e --source") if not re.match(r"\w+=", path.text)]
    run.read(paths)
    if Value("inplace") in run.arguments.values("-i --include"):
        run.write(paths)


def _jq(run: Invocation) -> None:
    for flag, value in zip(run.words, run.words[2:], strict=False):  # These take a name and then a value.
        if flag.text in _JQ_PAIRS and value in run.operands:
            run.operands.remove(value)
            if flag.text.endswith("file"):
                run.read([value])
    if run.operands and run.operands[0].text in ("e", "eval", "ea", "eval-all"):
        del run.operands[0]
    paths = _after_script(run, "-f --from-file")
    run.read(paths)
    if run.arguments.has("-i --inplace --in-place"):
        run.write(paths)


def _list(run: Invocation) -> None:
    run.read(run.operands or [Value(".")], recursive=run.program != "ls" or run.arguments.has("-R"), names_only=True)


_JQ_PAIRS = ("--arg", "--argjson", "--rawfile", "--slurpfile")
_GREP = "-e --regexp -f --file -m --max-count -A --after-context -B --before-context -C --context "

PROGRAMS = {
    **named("cat", Syntax(), _cat),
    **named(
        "tac nl rev less more most bat batcat strings od hexdump hd wc cmp comm paste join fold fmt expand column pr "
        "zcat gzcat bzcat xzcat zless md5sum sha1sum sha256sum sha512sum shasum cksum look",
        Syntax(),
        _reads(),
    ),
    **named("head tail", Syntax("-n --lines -c --bytes"), _reads()),
    **named("cut", Syntax("-d --delimiter -f --fields -c --characters -b --bytes"), _reads()),
    **named("sort shuf", Syntax("-o --output -k --key -t --field-separator -T -S"), _reads("", "-o --output")),
    **named("base64 base32 basenc", Syntax("-w --wrap -o --output"), _reads("", "-o --output")),
    **named("iconv", Syntax("-f -t -o --output"), _reads("", "-o --output")),
    **named("uniq", Syntax("-f -s -w"), _filter),
    **named("xxd", Syntax("-c -g -l -s -o -n", combines=False), _filter),
    **named("diff sdiff diff3 colordiff", Syntax("-x --exclude -I -U -C -L --label", "--recursive"), _diff),
    **named("openssl", Syntax("-in -out -keyout", combines=False), _reads("-in", "-out -keyout", operands=False)),
    **named(
        "grep egrep fgrep zgrep ggrep",
        Syntax(
            _GREP + "-d --directories -D --include --exclude --exclude-dir --exclude-from --label",
            "--recursive --dereference-recursive",
        ),
        _grep,
    ),
    **named(
        "rg ag ack",
        Syntax(
            _GREP + "-g --glob --iglob -t --type -T --type-not -r --replace -j -M --max-depth --sort", abbreviates=False
        ),
        _grep,
    ),
    **named("sed gsed", Syntax("-e --expression -f --file -l -i? -I? --in-place?"), _sed),
    **named("awk gawk mawk nawk", Syntax("-F -v -f --file -e --source -i --include", stops=True), _awk),
    **named("jq yq gojq", Syntax(" ".join(("-f --from-file --indent", *_JQ_PAIRS)), abbreviates=False), _jq),
    **named("ls tree du", Syntax("-I --ignore"), _list),
}
