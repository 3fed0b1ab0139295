import { admin, session, tenantNames } from "./api.js";
import { h } from "./dom.js";
import * as show from "./format.js";
import { ask, field, input, tell } from "./forms.js";
import {
  addButton,
  badge,
  button,
  heading,
  money,
  pagedTable,
  pageOf,
  redraw,
  select,
  tenantLink,
  toast,
} from "./widgets.js";

const LIMITS = {
  rpm: "Requests a minute",
  tpm: "Tokens a minute",
  concurrency: "Requests at once",
};

export async function keys() {
  const about = "Only a digest of each is stored. Changes reach every worker within a second.";
  return [
    heading("Keys", about, addButton("New key", newKey)),
    h("section.card", await keyTable()),
  ];
}

export function keyTable(tenant) {
  const columns = [
    ["Key", identity],
    !tenant && ["Tenant", (key) => tenantLink(key.tenant)],
    ["State", (key) => badge(key.state)],
    ["Guardrails", (key) => key.guardrails],
    ["Limits", limits, "wraps"],
    ["Budget", budget, "number"],
    ["Spent", (key) => money(key.spent), "number"],
    ["", actions, "number"],
  ].filter(Boolean);
  return pagedTable(columns, (after) => admin("GET", "/keys", { tenant, after }), "No keys yet.");
}

export async function newKey(tenant) {
  const names = tenant ? [tenant] : await tenantNames();
  if (!names.length) throw new Error("Create a tenant first.");
  const whose = field("Tenant", select({ name: "tenant" }, names));
  ask("New key", [whose, termFields({ guardrails: "default" })], "Create key", async (data) => {
    const made = await admin("POST", "/keys", { tenant: data.get("tenant"), ...terms(data) });
    redraw();
    reveal(made.secret);
  });
}

function identity(key) {
  const link = h(
    "a.name",
    { href: pageOf("requests", { key: key.id }), title: key.id },
    key.name || key.id,
  );
  return [link, h("code.muted", key.hint)];
}

function limits(key) {
  const parts = [
    key.models?.join(", "),
    key.rpm && `${show.count(key.rpm)} rpm`,
    key.tpm && `${show.compact(key.tpm)} tpm`,
    key.concurrency && `${key.concurrency} at once`,
    key.prompt && `prompt ${key.prompt}`,
    key.expires && `until ${show.fullDay(key.expires)}`,
  ];
  return h("span.muted", parts.filter(Boolean).join(" · ") || "none");
}

function budget(key) {
  if (key.budget === null) return h("span.muted", "none");
  const [amount, period] = key.budget.split("/");
  return [
    show.usd(amount),
    period && ` a ${period}`,
    h("p.muted.small", `${show.usd(key.budget_left)} left`),
  ];
}

function actions(key) {
  return (
    !key.revoked && [
      button(".quiet", "Edit", () => edit(key)),
      button(".quiet", "Revoke", () => revoke(key)),
    ]
  );
}

function termFields(key) {
  // A key may name what is no longer configured. Dropping that unseen would widen the key.
  const including = (known, own) => [...new Set([...known, own].flat().filter(Boolean))];
  const models = select(
    { name: "models", multiple: true, size: 4 },
    including(session.models, key.models),
    key.models,
  );
  const prompts = [["", "None"], ...including(session.prompts, key.prompt)];
  const limit = ([name, label]) =>
    field(
      label,
      input(name, { type: "number", min: 1, value: key[name], placeholder: "No limit" }),
    );
  return h(
    "div.fields",
    field("Name", input("name", { maxlength: 100, value: key.name })),
    field("Budget (USD)", input("budget", { value: key.budget, placeholder: "5 or 5/day" })),
    field(
      "Guardrails",
      select({ name: "guardrails" }, including(session.guardrails, key.guardrails), key.guardrails),
    ),
    field("Server prompt", select({ name: "prompt" }, prompts, key.prompt)),
    Object.entries(LIMITS).map(limit),
    field(
      "Expires (00:00 UTC)",
      input("expires", { type: "date", value: key.expires?.slice(0, 10) }),
    ),
    h("div.wide", field("Models", models, "With none selected, the key may call every model.")),
  );
}

function terms(data) {
  const optional = (name, read) => [name, data.get(name) ? read(data.get(name)) : null];
  return {
    name: data.get("name").trim(),
    guardrails: data.get("guardrails"),
    models: data.has("models") ? data.getAll("models").sort() : null,
    ...Object.fromEntries(["budget", "prompt", "expires"].map((name) => optional(name, String))),
    ...Object.fromEntries(Object.keys(LIMITS).map((name) => optional(name, Number))),
  };
}

function edit(key) {
  const before = { ...key, expires: key.expires?.slice(0, 10) ?? null };
  ask(`Edit ${key.name || key.hint}`, termFields(key), "Save", async (data) => {
    const changes = Object.entries(terms(data)).filter(
      ([name, value]) => JSON.stringify(value) !== JSON.stringify(before[name]),
    );
    if (changes.length) await admin("PATCH", `/keys/${key.id}`, Object.fromEntries(changes));
    redraw();
  });
}

function revoke(key) {
  const warning = h(
    "p.muted",
    `Calls with ${key.hint} of ${key.tenant} will get a 401. This cannot be undone.`,
  );
  ask(`Revoke ${key.name || key.hint}?`, warning, "Revoke key", async () => {
    await admin("DELETE", `/keys/${key.id}`);
    redraw();
  });
}

function reveal(secret) {
  const copy = () => navigator.clipboard.writeText(secret).then(() => toast("Copied."));
  const content = [
    h("p.muted", "Copy it now. It cannot be shown again."),
    h("code.secret", secret),
  ];
  // Browsers offer the clipboard only over HTTPS and on localhost.
  tell("Key created", content, navigator.clipboard && button(".primary", "Copy", copy));
}
