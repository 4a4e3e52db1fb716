// These read `pattern`, which is always known. With `path`, they would also stop `cat "$file"`.

@id("private-key")
@advice("Leave private keys to the programs that use them, as in `ssh -i`. Public keys may be read.")
forbid (principal, action == Action::"ReadFile", resource)
when {
  context.pattern like "*/.ssh/*" || context.pattern like "*/.gnupg/*" ||
  context.pattern like "*/id_rsa" || context.pattern like "*/id_dsa" || context.pattern like "*/id_ecdsa" ||
  context.pattern like "*/id_ed25519" || context.pattern like "*/id_ecdsa_sk" || context.pattern like "*/id_ed25519_sk" ||
  context.pattern like "*/ssh_host_*_key" || context.pattern like "*/etc/ssl/private/*" ||
  context.pattern like "*.key" || context.pattern like "*key.pem" || context.pattern like "*private.pem" ||
  context.pattern like "*.p12" || context.pattern like "*.pfx" || context.pattern like "*.ppk" ||
  (context.recursive &&
    (context.pattern like "*/.ssh" || context.pattern like "*/.gnupg" || context.contains.contains("home")))
}
unless {
  context.names_only ||
  context.pattern like "*.pub" || context.pattern like "*/pubkey.pem" || context.pattern like "*/public.key" ||
  context.pattern like "*/public_key.pem" || context.pattern like "*/public-key.pem" ||
  context.pattern like "*/.ssh/config" || context.pattern like "*/.ssh/known_hosts" ||
  context.pattern like "*/.ssh/authorized_keys" || context.pattern like "*/.gnupg/*.conf"
};

@id("cloud-credentials")
@advice("Use the provider's own command, which reads its credentials itself.")
forbid (principal, action == Action::"ReadFile", resource)
when {
  context.pattern like "*/.aws/*" || context.pattern like "*/.azure/*" || context.pattern like "*/.config/gcloud/*" ||
  context.pattern like "*/.oci/*" || context.pattern like "*/.config/doctl/*" ||
  context.pattern like "*/.kube/config" || context.pattern like "*/.kube/\*" ||
  context.pattern like "*/.docker/config.json" || context.pattern like "*/.config/gh/hosts.yml" ||
  context.pattern like "*/application_default_credentials.json" || context.pattern like "*/credentials.tfrc.json" ||
  context.pattern like "*/.boto" || context.pattern like "*/.s3cfg" || context.pattern like "*/.vault-token" ||
  context.pattern like "*/.netrc" || context.pattern like "*/.git-credentials" ||
  context.pattern like "*/run/secrets/*/serviceaccount/token" ||
  (context.recursive && (
    context.pattern like "*/.aws" || context.pattern like "*/.azure" || context.pattern like "*/.config/gcloud" ||
    context.pattern like "*/.oci" || context.pattern like "*/.kube" || context.pattern like "*/.config/gh" ||
    context.pattern like "*/.config/doctl" ||
    // A project may have a `.docker` of its own.
    (context.pattern like "*/.docker" && context.within.contains("home") && !context.within.contains("workspace"))
  ))
}
unless { context.names_only || context.pattern like "*/.aws/config" };

@id("dotenv")
@defer
@advice("Read `.env.example` for the names, or ask the user for the one value that you need.")
forbid (principal, action == Action::"ReadFile", resource)
when { context.pattern like "*/.env" || context.pattern like "*/.env.*" || context.pattern like "*/.env\*" }
unless {
  context.names_only ||
  context.pattern like "*.example" || context.pattern like "*.sample" || context.pattern like "*.template" ||
  context.pattern like "*.dist"
};

// A project's own `.npmrc` holds settings. The one in the home folder holds the tokens.
@id("login-tokens")
@advice("Use the program that the token is for, which reads it itself.")
forbid (principal, action == Action::"ReadFile", resource)
when { !context.names_only && !context.within.containsAny(["workspace", "temp"]) }
when {
  context.pattern like "*/.npmrc" || context.pattern like "*/.yarnrc.yml" || context.pattern like "*/.pypirc" ||
  context.pattern like "*/.pgpass" || context.pattern like "*/.my.cnf" || context.pattern like "*/.m2/settings.xml" ||
  context.pattern like "*/.gradle/gradle.properties" || context.pattern like "*/.kube/*" ||
  context.pattern like "*/.config/rclone/*" || context.pattern like "*/.config/hub" ||
  context.pattern like "*/.config/glab-cli/*" || context.pattern like "*/.fly/config.yml" ||
  context.pattern like "*/.password-store*" || context.pattern like "*/Library/Keychains*" ||
  context.pattern like "*/Login Data" || context.pattern like "*/Cookies" || context.pattern like "*/logins.json" ||
  context.pattern like "*/cookies.sqlite" || context.pattern like "*/.*_history" ||
  context.pattern like "/etc/shadow" || context.pattern like "/proc/*/environ" || context.pattern like "/run/secrets/*" ||
  // Any program's settings folder.
  context.pattern like "*/.*/auth.json" || context.pattern like "*/.*/auth.toml" || context.pattern like "*/.*/token" ||
  context.pattern like "*/.*/credentials" || context.pattern like "*/.*/credentials.toml" ||
  context.pattern like "*/.*/*credentials.json" || context.pattern like "*/.*/*_creds.json"
}
unless {
  context.pattern like "*/.kube/cache/*" ||
  // `cloud-credentials` has these.
  context.pattern like "*/.kube/config" || context.pattern like "*/.aws/*" || context.pattern like "*/.config/gcloud/*"
};

@id("print-secrets")
@defer
@advice("Print only the setting that you need, and leave a secret to the program that uses it.")
forbid (principal, action == Action::"Exec", resource)
when { context.effects.contains("prints_secrets") };
