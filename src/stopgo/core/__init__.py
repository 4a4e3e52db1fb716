"""The values of a decision, and the pure code that makes it. Nothing here does I/O or reads a clock.

To follow a decision, read in this order:

1. `values` and `rules`: a call, its actions, a parsed rule, and the reasons and decision that come out.
2. `shapes`: checks a call's arguments against the tool's type.
3. `context`: converts an action's facts to Cedar's form.
4. `matching`: asks Cedar which rules match, and adds "unknown" for a fact that is missing.
5. `evaluator`: turns the matches of one action into reasons to stop it.
6. `verdicts` and `permit`: combine those reasons into the answer for the whole call.
"""
