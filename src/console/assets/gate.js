// The pages in front of the console: the login, and the reasons why there is no way in.

import { addressedNamespace, namespaceHref } from "./address.js";
import { api, asProblem } from "./api.js";
import { h } from "./dom.js";
import { brand, button } from "./parts/basics.js";
import { form, textField } from "./parts/form.js";
import { toast } from "./parts/toast.js";

/**
 * @param {string} title
 * @param {...import("./dom.js").Child} content
 */
function show(title, ...content) {
  document.title = `${title} · Trifurca`;
  const card = h("section", { class: "card" }, h("h1", {}, title), content);
  document.body.replaceChildren(h("main", { class: "gate" }, brand(), card));
}

/** @param {() => void} enter */
export function showLogin(enter) {
  const addressed = addressedNamespace();
  const fields = [
    textField("User", "user", { required: true, autocomplete: "username" }),
    textField("Password", "password", {
      type: "password",
      required: true,
      autocomplete: "current-password",
    }),
    textField("Namespace", "namespace", { value: addressed, placeholder: "default" }),
  ];
  const login = form({ fields, action: "Log in" }, async ({ user, password, namespace }) => {
    await api.at("session").post({ user, password, namespace: namespace || undefined });
    if (namespace !== addressed) history.replaceState(null, "", namespaceHref(namespace));
    enter();
  });
  show("Log in", login);
  login.querySelector("input")?.focus();
}

/**
 * @param {Api.Session} session
 * @param {string} [home] The namespace that the user may see, if there is one.
 */
export function showNoAccess({ user, role }, home) {
  const why = home
    ? "which does not reach this namespace."
    : "which may use messaging but not the console.";
  show(
    "No access",
    h("p", {}, h("bdi", {}, user ?? "This browser"), ` has the role ${role}, ${why}`),
    h(
      "div",
      { class: "actions" },
      home && h("a", { class: "button primary", href: namespaceHref(home) }, `Open ${home}`),
      button("Log out", logOut),
    ),
  );
}

/**
 * @param {Error} problem
 * @param {() => void} retry
 */
export function showTrouble(problem, retry) {
  show("The console cannot start", h("p", {}, problem.message), button("Try again", retry));
}

export async function logOut() {
  try {
    await api.at("session").delete();
    location.reload();
  } catch (error) {
    toast(`You are still logged in. ${asProblem(error).message}`);
  }
}
