import { fill, h } from "./dom.js";
import { notice } from "./widgets.js";

let fieldsMade = 0;

export function field(label, control, hint) {
  control.id = `field-${++fieldsMade}`;
  const help = hint && h("span.muted.small", hint);
  return h("div.field", h("label", { for: control.id }, label), control, help);
}

export const input = (name, attributes) => h("input", { name, autocomplete: "off", ...attributes });

// Calls `submit` with the form's data, one call at a time, and shows what it throws.
export function form(selector, content, buttons, submit) {
  const problem = h("div", { hidden: true });
  async function onsubmit(event) {
    event.preventDefault();
    const { currentTarget } = event;
    const sender = currentTarget.querySelector("button:not([type])");
    sender.disabled = problem.hidden = true;
    try {
      await submit(new FormData(currentTarget));
    } catch (error) {
      fill(problem, notice("bad", error.message));
      problem.hidden = false;
    }
    sender.disabled = false;
  }
  return h(`form.stack${selector}`, { onsubmit }, content, problem, buttons);
}

export function ask(title, content, verb, submit) {
  const buttons = h("footer", closer("Cancel"), h("button.primary", verb));
  const dialog = open(
    title,
    form("", [h("h2", title), content], buttons, async (data) => {
      await submit(data);
      dialog.close();
    }),
  );
}

export function tell(title, content, ...buttons) {
  open(title, h("div.stack", h("h2", title), content, h("footer", buttons, closer("Done"))));
}

function closer(label) {
  const onclick = ({ target }) => target.closest("dialog").close();
  return h("button", { type: "button", onclick }, label);
}

function open(title, content) {
  const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() }, content);
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}
