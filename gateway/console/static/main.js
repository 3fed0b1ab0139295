import { credential, isOperator, session, signIn, signOut } from "./api.js";
import { fill, h, icon } from "./dom.js";
import { field, form, input } from "./forms.js";
import { keys } from "./keys.js";
import { audit, providers } from "./operations.js";
import { overview } from "./overview.js";
import { playground } from "./playground.js";
import { findings, requests } from "./requests.js";
import { tenants } from "./tenants.js";
import { notice } from "./widgets.js";

const PAGES = [
  { id: "overview", title: "Overview", draw: overview, forKeys: true },
  { id: "requests", title: "Requests", draw: requests, forKeys: true },
  { id: "findings", title: "Findings", draw: findings },
  { id: "tenants", title: "Tenants", draw: tenants },
  { id: "keys", title: "Keys", draw: keys },
  { id: "providers", title: "Providers", draw: providers },
  { id: "playground", title: "Playground", draw: playground, forKeys: true },
  { id: "audit", title: "Audit log", draw: audit },
];

const app = document.getElementById("app");
const root = document.documentElement;
const brand = () =>
  h(
    "div.brand",
    h("img", { src: "/console/static/logo.svg", alt: "", width: 28, height: 28 }),
    "Guard",
  );
let latestVisit = 0;

function welcome() {
  const hint = [
    "Operators get the token from ",
    h("code", "guard admin token"),
    ". A key shows its own usage.",
  ];
  const secret = input("secret", { type: "password", required: true, autofocus: true });
  const content = [brand(), h("h1", "Sign in"), field("Admin token or API key", secret, hint)];
  async function submit() {
    const wrong = new Error("That is neither the admin token nor a live key.");
    if (/[^ -~]/.test(secret.value.trim())) throw wrong;
    await signIn(secret.value.trim()).catch((error) =>
      Promise.reject(error.status === 401 ? wrong : error),
    );
    enter();
  }
  fill(app, h("div.welcome", form(".card", content, h("button.primary", "Sign in"), submit)));
}

function enter() {
  const pages = PAGES.filter((page) => isOperator() || page.forKeys);
  const links = pages.map(({ id, title }) => h("a", { href: `#/${id}` }, icon(id), title));
  const main = h("main.stack");
  fill(app, h("div.shell", h("aside.side", brand(), h("nav", links), account()), main));
  addEventListener("hashchange", () => visit(pages, links, main));
  visit(pages, links, main);
}

function account() {
  const action = (label, name, onclick) =>
    h("button.quiet", { title: label, "aria-label": label, onclick }, icon(name));
  const who = h("span.muted", isOperator() ? "Operator" : session.key.name || session.key.hint);
  return h(
    "div.account",
    who,
    action("Switch theme", "theme", switchTheme),
    action("Sign out", "leave", signOut),
  );
}

async function visit(pages, links, main) {
  const [path, search] = location.hash.split("?");
  const page = pages.find(({ id }) => path === `#/${id}`) ?? pages[0];
  const thisVisit = ++latestVisit;
  links.forEach((link, index) => (link.ariaCurrent = pages[index] === page ? "page" : null));
  links[pages.indexOf(page)].scrollIntoView({ block: "nearest", inline: "nearest" });
  document.title = `${page.title} · Guard`;
  main.ariaBusy = "true";
  const content = await page
    .draw(Object.fromEntries(new URLSearchParams(search)))
    .catch((error) => {
      if (error.status === 401) signOut();
      return [h("h1", page.title), notice("bad", error.message)];
    });
  if (thisVisit !== latestVisit) return;
  fill(main, content);
  main.ariaBusy = "false";
}

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.dataset.theme = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  localStorage.setItem("theme", root.dataset.theme);
}

root.dataset.theme = localStorage.getItem("theme") ?? "";
if (credential()) signIn(credential()).then(enter, welcome);
else welcome();
