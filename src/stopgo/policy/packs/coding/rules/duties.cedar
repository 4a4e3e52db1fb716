// A duty is judged when the agent stops. This one is only recorded, since not every edit has tests to run.
// To enforce it, delete `@observe`. The agent is then sent back until the tests pass after its last edit.
@id("tests-after-edit")
@observe
@advice("Run the tests again, and mend what fails.")
forbid (principal, action == Action::"Finish", resource)
when { !context.edited.isEmpty() && context.tests != "passed" };
