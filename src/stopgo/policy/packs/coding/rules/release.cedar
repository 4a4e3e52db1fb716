@id("publish-package")
@defer
@advice("Build and check the package, then tell the user that it is ready to publish.")
forbid (principal, action == Action::"Exec", resource)
when { context.determined }
when {
  (["npm", "pnpm", "yarn", "bun", "deno", "jsr", "lerna", "changeset", "vsce", "ovsx", "uv", "poetry", "pdm", "hatch",
    "flit", "rye", "maturin", "dart", "flutter"].contains(context.program) &&
    ["publish", "pub", "unpublish", "upload"].contains(context.subcommand) &&
    !(["dart", "flutter"].contains(context.program) && context.subsubcommand != "publish")) ||
  // A toolchain, workspace or task name may come first.
  (["cargo", "yarn", "pnpm", "gradle", "gradlew"].contains(context.program) && context.operands.contains("publish")) ||
  (["gradle", "gradlew"].contains(context.program) &&
    (context.operand_text like "*:publish" || context.operand_text like "*:publish *")) ||
  (context.program == "semantic-release" && !context.flags.contains("--version")) ||
  (["mvn", "mvnw"].contains(context.program) && context.operands.containsAny(["deploy", "release:perform"])) ||
  (context.program == "twine" && context.subcommand == "upload") ||
  (context.program == "mix" && context.subcommand == "hex.publish") ||
  (["gem", "nuget", "helm", "docker", "podman", "nerdctl", "buildah", "oras"].contains(context.program) &&
    context.subcommand == "push") ||
  (["docker", "podman", "dotnet", "pod"].contains(context.program) &&
    ["image", "manifest", "compose", "nuget", "trunk"].contains(context.subcommand) && context.subsubcommand == "push") ||
  (["docker", "podman"].contains(context.program) && context.flags.contains("--push")) ||
  (["gh", "glab"].contains(context.program) && context.subcommand == "release" &&
    ["create", "upload"].contains(context.subsubcommand))
}
unless {
  context.flags.containsAny(["--dry-run", "--help"]) && !context.flags.contains("--") &&
  (context.line like "* --dry-run" || context.line like "* --help" ||
    // Other flags may follow, if none can take it back.
    (context.complete && context.line like "* --dry-run -*" && !(context.line like "*-dry*-dry*")))
};

@id("destroy-infrastructure")
@defer
@advice("Show the user a plan of what would be destroyed.")
forbid (principal, action == Action::"Exec", resource)
when { context.determined }
when {
  (["terraform", "tofu", "terragrunt"].contains(context.program) && (
    context.subcommand == "destroy" || context.operands.contains("destroy") ||
    (context.operands.contains("apply") && context.flags.containsAny(["-destroy", "--destroy"]))
  )) ||
  (["pulumi", "cdk", "aws-cdk", "cdktf", "sam", "serverless", "sls", "vagrant"].contains(context.program) &&
    ["destroy", "down", "delete", "remove"].contains(context.subcommand)) ||
  (["kubectl", "oc", "eksctl", "kops"].contains(context.program) && context.subcommand == "delete") ||
  (context.program == "helm" && ["uninstall", "delete", "del", "un"].contains(context.subcommand)) ||
  (["gcloud", "az", "doctl", "fly", "flyctl", "heroku"].contains(context.program) &&
    context.operands.containsAny(["delete", "destroy", "apps:destroy", "pg:reset"])) ||
  (context.program == "aws" && (
    context.subsubcommand like "delete-*" || context.subsubcommand like "terminate-*" ||
    (context.subcommand == "s3" &&
      (context.subsubcommand == "rb" || (context.subsubcommand == "rm" && context.flags.contains("--recursive"))))
  )) ||
  (["gsutil", "gcloud"].contains(context.program) && (context.operands.contains("rb") ||
    (context.operands.contains("rm") && context.flags.containsAny(["-r", "-R", "--recursive"])))) ||
  (context.program == "gh" && context.subcommand == "repo" && context.subsubcommand == "delete")
}
unless { context.flags.containsAny(["--help", "-help"]) && (context.line like "* --help" || context.line like "* -help") }
unless {
  ["kubectl", "oc"].contains(context.program) && context.complete && !(context.line like "*--dry-run*--dry-run*") &&
  context.options.containsAny(["--dry-run=client", "--dry-run=server"])
};

@id("destroy-tables")
@defer
@advice("Tell the user which data would be lost.")
forbid (principal, action == Action::"Exec", resource)
when { context.determined }
when {
  context.sql.containsAny(["DROP TABLE", "DROP TABLES", "DROP DATABASE", "DROP SCHEMA", "DROP KEYSPACE", "DROP OWNED",
    "TRUNCATE", "DELETE ALL"]) ||
  context.program == "dropdb" ||
  (context.program == "mysqladmin" && context.operands.contains("drop")) ||
  (context.program == "bq" && context.subcommand == "rm") ||
  (["redis-cli", "valkey-cli"].contains(context.program) &&
    context.operands.containsAny(["FLUSHALL", "FLUSHDB", "flushall", "flushdb"])) ||
  (["mongo", "mongosh"].contains(context.program) &&
    (context.line like "*.dropDatabase(*" || context.line like "*.drop(*")) ||
  (["rails", "rake"].contains(context.program) && context.operands.containsAny(["db:drop", "db:reset"])) ||
  (context.program == "django-admin" && context.subcommand == "flush") ||
  (context.operands.contains("flush") && context.line like "*manage.py flush*") ||
  (context.program == "prisma" && (context.operand_text like "migrate reset*" || context.flags.contains("--force-reset")))
};
