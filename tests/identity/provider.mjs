// A real OpenID Connect provider on loopback, over TLS. Its folder holds the keys, and a file that tests edit.
import { appendFileSync, readFileSync } from "node:fs";
import { createServer } from "node:https";
import Provider from "oidc-provider";

const read = (name) => readFileSync(`${process.argv[2]}/${name}`);
const settings = () => JSON.parse(read("settings.json"));
const server = createServer({ key: read("key.pem"), cert: read("cert.pem") });
await new Promise((done) => server.listen(Number(process.argv[3]), "127.0.0.1", done));
const issuer = `https://127.0.0.1:${server.address().port}`;

const machine = (id) => ({
  client_id: id,
  client_secret: `secret of ${id}`,
  grant_types: ["client_credentials"],
  response_types: [],
});

const provider = new Provider(issuer, {
  jwks: JSON.parse(read("jwks.json")),
  cookies: { keys: ["only for tests"] },
  clients: [
    {
      client_id: "console",
      client_secret: "secret of console",
      redirect_uris: ["https://review.example.test/sign-in/callback", ...settings().redirect_uris],
    },
    {
      client_id: "registered",
      application_type: "native",
      token_endpoint_auth_method: "none",
      grant_types: ["authorization_code", "refresh_token"],
      redirect_uris: ["http://127.0.0.1/callback"],
    },
    ...["gateway", "support-bot", "other-bot"].map(machine),
  ],
  scopes: ["openid", "offline_access", "orders", "refunds"],
  claims: { email: ["email", "email_verified"], profile: ["preferred_username", "groups"] },
  pkce: { required: () => true },
  findAccount: (ctx, id) => ({ accountId: id, claims: () => ({ sub: id, ...settings().accounts[id] }) }),
  extraTokenClaims: (ctx, token) => settings().token_claims[token.clientId],
  rotateRefreshToken: true,
  ttl: { AccessToken: () => settings().seconds, ClientCredentials: () => settings().seconds },
  features: {
    clientCredentials: { enabled: true },
    registration: { enabled: true },
    revocation: { enabled: true },
    resourceIndicators: {
      getResourceServerInfo: (ctx, audience) => ({ audience, scope: "orders refunds", accessTokenFormat: "jwt" }),
    },
  },
});
provider.on("grant.success", (ctx) => appendFileSync(`${process.argv[2]}/grants`, `${ctx.oidc.params.grant_type}\n`));
server.on("request", provider.callback());
console.log(issuer);
