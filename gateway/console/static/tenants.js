import { admin } from "./api.js";
import { h } from "./dom.js";
import * as show from "./format.js";
import { ask, field, input } from "./forms.js";
import { keyTable, newKey } from "./keys.js";
import {
  addButton,
  button,
  card,
  heading,
  money,
  pagedTable,
  pageOf,
  redraw,
  tenantLink,
  tile,
  toast,
} from "./widgets.js";

const pathOf = (name) => `/tenants/${encodeURIComponent(name)}`;
const amountInput = (name, attributes) => input(name, { inputmode: "decimal", ...attributes });

export async function tenants(query) {
  if (query.name) return oneTenant(query.name);
  const amount = (title, name) => [title, (tenant) => money(tenant[name]), "number"];
  const columns = [
    ["Tenant", (tenant) => tenantLink(tenant.name)],
    amount("Balance", "balance"),
    amount("Held", "held"),
    amount("Spent today", "spent_today"),
    amount("Spent in all", "spent"),
    ["Created", (tenant) => show.fullDay(tenant.created), "number"],
    ["", (tenant) => button(".quiet", "Add credit", () => addCredit(tenant)), "number"],
  ];
  const load = (after) => admin("GET", "/tenants", { after });
  return [
    heading(
      "Tenants",
      "Each has a balance, which its keys spend.",
      addButton("New tenant", newTenant),
    ),
    h("section.card", await pagedTable(columns, load, "No tenants yet.")),
  ];
}

async function oneTenant(name) {
  const tenant = await admin("GET", pathOf(name));
  const allowance = `Allowance: ${show.usd(tenant.unbilled_allowance)} and a tenth of spend`;
  const links = [
    h("a", { href: pageOf("overview", { tenant: name }) }, "Usage"),
    h("a", { href: pageOf("requests", { tenant: name }) }, "Requests"),
    h("a", { href: pageOf("findings", { tenant: name }) }, "Findings"),
  ];
  return [
    heading(
      name,
      [`Tenant since ${show.fullDay(tenant.created)}`, links.map((link) => [" · ", link])],
      button("", "Set allowance", () => setAllowance(tenant)),
      button("", "Add credit", () => addCredit(tenant)),
      addButton("New key", () => newKey(name)),
    ),
    h(
      "div.tiles",
      tile("Balance", money(tenant.balance), `${show.usd(tenant.held)} is held`),
      tile("Spent today", money(tenant.spent_today), "Since midnight UTC"),
      tile("Spent in all", money(tenant.spent), "Over all its keys"),
      tile("Unbilled today", money(tenant.unbilled_today), allowance),
    ),
    card("Keys", null, await keyTable(name)),
    card("Credits", null, await creditTable(name)),
  ];
}

function creditTable(name) {
  const columns = [
    ["Time (UTC)", (credit) => show.moment(credit.at)],
    ["Reference", (credit) => h("code", credit.idempotency_key ?? show.NOTHING), "wraps"],
    ["Amount", (credit) => show.exactUsd(credit.amount), "number"],
  ];
  const load = (after) => admin("GET", `${pathOf(name)}/credits`, { after, limit: 20 });
  return pagedTable(columns, load, "No credits yet.");
}

function newTenant() {
  const fields = [
    field("Name", input("name", { required: true, maxlength: 100 })),
    field("Opening credit (USD)", amountInput("credit", { placeholder: "0.00" })),
  ];
  ask("New tenant", fields, "Create tenant", async (data) => {
    const wanted = { name: data.get("name").trim(), credit: data.get("credit") || "0" };
    const { name } = await admin("POST", "/tenants", wanted);
    location.hash = pageOf("tenants", { name });
  });
}

function addCredit({ name }) {
  // One for the whole dialog, so that sending again after a lost reply books once.
  const once = `console-${crypto.getRandomValues(new BigUint64Array(1))[0].toString(36)}`;
  const fields = [
    field(
      "Amount (USD)",
      amountInput("amount", { required: true }),
      "A negative amount takes back.",
    ),
    field(
      "Reference",
      input("reference"),
      "Optional, such as an invoice number. Each is booked once.",
    ),
  ];
  ask(`Add credit to ${name}`, fields, "Book credit", async (data) => {
    const credit = {
      amount: data.get("amount"),
      idempotency_key: data.get("reference").trim() || once,
    };
    const { balance } = await admin("POST", `${pathOf(name)}/credits`, credit);
    toast(`${name} now has ${show.usd(balance)}.`);
    redraw();
  });
}

function setAllowance({ name, unbilled_allowance: value }) {
  const hint =
    "Past this in a day, plus a tenth of the day's spend, abandoned replies are read to their end and billed.";
  const amount = field(
    "Unbilled allowance (USD)",
    amountInput("amount", { required: true, value }),
    hint,
  );
  ask(`Allowance of ${name}`, amount, "Save", async (data) => {
    await admin("PATCH", pathOf(name), { unbilled_allowance: data.get("amount") });
    redraw();
  });
}
