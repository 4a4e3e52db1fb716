// Whatever no other rule forbids may run.
@id("baseline")
permit (principal, action, resource);

// A rule on `context.program` starts with `context.determined`. Without that, it would fire here too.
@id("undetermined-program")
@defer
@advice("Write the command out in plain shell, with the program's own name.")
forbid (principal, action == Action::"Exec", resource)
unless { context.determined };

@id("download-into-shell")
@advice("Save the download to a file and read it first, or use a package manager.")
forbid (principal, action == Action::"Exec", resource)
when {
  context.script_from.containsAny([
    "curl", "wget", "wget2", "fetch", "http", "https", "xh", "aria2c", "lwp-request", "nc", "ncat", "netcat", "socat",
    "/dev/tcp"
  ])
};
