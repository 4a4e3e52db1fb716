"""The entry point of the package: turns a shell line into its actions."""

from stopgo.coding.actions.files import Files
from stopgo.coding.actions.partial import from_outside
from stopgo.coding.actions.programs import undetermined
from stopgo.coding.actions.types import SystemAction
from stopgo.coding.shell.commands import run_command
from stopgo.coding.shell.flow import Flow
from stopgo.coding.shell.limits import MAX_LENGTH, MAX_WORDS, Unreadable
from stopgo.coding.shell.scope import Scope, Value
from stopgo.coding.shell.state import Streams


def actions_of(command: str | list[str], cwd: str, files: Files) -> list[SystemAction]:
    """A string is parsed as a shell line. A list is a program and its arguments, with no shell."""
    words = [command] if isinstance(command, str) else command
    if len(words) > MAX_WORDS or sum(map(len, words)) > MAX_LENGTH:
        return [undetermined(f"the line is longer than {MAX_LENGTH:,} characters or {MAX_WORDS:,} words")]
    flow = Flow(files)
    try:
        if isinstance(command, str):
            flow.run_text(from_outside(command), Scope(cwd), Streams())
        elif command:
            run_command(flow, [Value(from_outside(word)) for word in command], Scope(cwd), Streams())
        flow.run_uncalled_functions()
    except Unreadable as error:
        # Keep the actions found so far, so that padding a line cannot turn a deny into a defer.
        return [*flow.actions, undetermined(str(error))]
    except RecursionError:
        return [*flow.actions, undetermined("the line is nested too deeply")]
    return flow.actions
