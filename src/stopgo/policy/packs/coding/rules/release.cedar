// `context.effects` comes from a table of what programs' subcommands do. Add your own under [coding.programs].

@id("publish-package")
@defer
@advice("Build and check the package, then tell the user that it is ready to publish.")
forbid (principal, action == Action::"Exec", resource)
when { context.effects.contains("publishes") };

@id("deploy")
@defer
@advice("Show the user what would change, and let them deploy it.")
forbid (principal, action == Action::"Exec", resource)
when { context.effects.contains("deploys") };

@id("destroy-infrastructure")
@defer
@advice("Show the user a plan of what would be destroyed.")
forbid (principal, action == Action::"Exec", resource)
when { context.effects.contains("destroys_infrastructure") };

@id("destroy-tables")
@defer
@advice("Tell the user which data would be lost.")
forbid (principal, action == Action::"Exec", resource)
when { context.determined }
when {
  context.effects.contains("destroys_data") ||
  context.sql.containsAny(["DROP TABLE", "DROP TABLES", "DROP DATABASE", "DROP SCHEMA", "DROP KEYSPACE", "DROP OWNED",
    "TRUNCATE", "DELETE ALL"])
};

// The table does not list this subcommand, task or script, so its name is all that there is to go by.
@id("risky-subcommand")
@defer
@advice("Its name says that it destroys or publishes. Tell the user what it would do.")
forbid (principal, action == Action::"Exec", resource)
when { context.effects.containsAny(["may_destroy", "may_publish"]) };
