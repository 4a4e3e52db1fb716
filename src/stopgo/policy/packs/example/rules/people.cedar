@id("termination-authority")
@cite("1.2")
@advice("Ask the employee's manager or the HR Director to send the request.")
forbid (principal, action == Action::"Terminate", resource)
unless {
    context.request_is_about == context.employee &&
    (context.requester_title == "HR Director" || context.requester == context.manager)
};
