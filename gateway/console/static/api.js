// The credential stays in this tab and travels in a header. With no cookie, no request is forgeable.

export const session = { role: null };
export const isOperator = () => session.role === "operator";
export const credential = () => sessionStorage.getItem("credential");

export async function signIn(secret) {
  Object.assign(session, await call("GET", "/console/data/session", {}, secret));
  sessionStorage.setItem("credential", secret);
}

export function signOut() {
  sessionStorage.clear();
  location.reload();
}

export async function call(method, path, fields = {}, secret = credential()) {
  const given = Object.entries(fields).filter(([, value]) => value);
  const response = await fetch(method === "GET" ? `${path}?${new URLSearchParams(given)}` : path, {
    method,
    headers: { ...headersFor(secret), "x-guard-actor": "console" },
    body: method === "GET" ? undefined : JSON.stringify(fields),
  }).catch(() => Promise.reject(new Error("Guard cannot be reached.")));
  if (!response.ok) throw await refusal(response);
  return response.json();
}

export function headersFor(secret) {
  return { Authorization: `Bearer ${secret}`, "Content-Type": "application/json" };
}

export async function refusal(response) {
  const { error } = await response.json().catch(() => ({}));
  const failure = new Error(error?.message ?? `Guard answered ${response.status}.`);
  return Object.assign(failure, { status: response.status, type: error?.type });
}

export const admin = (method, path, fields) => call(method, `/admin/v1${path}`, fields);

// A report over everything for the operator, and over its own usage for a key.
export function report(path, fields) {
  return isOperator() ? admin("GET", path, fields) : call("GET", `/console/data${path}`, fields);
}

export async function everyPage(path, fields) {
  const rows = [];
  let after;
  do {
    const page = await report(path, { ...fields, limit: 1000, after });
    rows.push(...page.data);
    after = page.next;
  } while (after);
  return rows;
}

export async function tenantNames() {
  return (await everyPage("/tenants")).map((tenant) => tenant.name);
}
