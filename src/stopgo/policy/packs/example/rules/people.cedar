@id("termination-authority")
@cite("1.2")
@advice("Ask the employee's manager or the HR Director to send the request.")
forbid (principal, action == Action::"termination", resource)
unless {
    context.request.about == context.employee.key &&
    (context.request.sender.title == "HR Director" || context.request.sender.key == context.employee.manager)
};

@id("directors-badge")
@cite("1.4")
@advice("Ask Security to revoke it.")
forbid (principal, action == Action::"hr__revoke_badge", resource)
when { context.input.employee_id == "E-101" };

// A rule on Finish is a duty: while it fires, the agent is sent back.
@id("revoke-badge")
@cite("1.3")
@advice("Revoke the badge of each of these employees.")
forbid (principal, action == Action::"Finish", resource)
unless { context.badges_still_active.isEmpty() };
