// Finds out who is there, and shows the console, the login page, or why there is neither.

import { addressedNamespace } from "./address.js";
import { api, asProblem } from "./api.js";
import { showLogin, showNoAccess, showTrouble } from "./gate.js";
import { showConsole } from "./shell.js";
import { restoreTheme } from "./theme.js";

async function start() {
  /** @type {Api.Session} */
  let session;
  try {
    session = await api.at("session").get();
  } catch (error) {
    const problem = asProblem(error);
    return problem.status === 401 ? showLogin(start) : showTrouble(problem, start);
  }
  const home = session.confined_to ?? session.namespace;
  const namespace = addressedNamespace() || home;
  const isBrokerWide = session.role.startsWith("broker-") && !session.confined_to;
  if (session.role === "client") return showNoAccess(session);
  if (namespace !== home && !isBrokerWide) return showNoAccess(session, home);
  showConsole({ session, namespace, isBrokerWide, isAdmin: session.role.endsWith("admin") }, start);
}

restoreTheme();
start();
