// Calls to the node. The session is kept in this origin's storage: a cookie would also go to other ports of the host.

const SESSION = "klamm.session";

export class Refusal extends Error {
  /**
   * @param {string} message
   * @param {number} status 0 if there was no answer
   */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/**
 * @template {keyof Operations} Name
 * @param {Name} name
 * @param {Operations[Name][0]} request
 * @param {AbortSignal} [signal]
 * @returns {Promise<Operations[Name][1]>}
 */
export async function call(name, request, signal) {
  const headers = new Headers({ "content-type": "application/json" });
  const session = localStorage.getItem(SESSION);
  if (session) headers.set("klamm-session", session);
  const body = JSON.stringify(request);
  const response = await fetch(`api/${name}`, { method: "POST", headers, body, signal }).catch(() => {
    throw new Refusal("The node does not answer. Check that it is running.", 0);
  });
  if (response.ok) return response.json();
  if (response.status === 401 && name !== "log-in") dispatchEvent(new Event("session"));
  throw new Refusal((await response.text()).trim(), response.status);
}

/**
 * @param {string} user
 * @param {string} secret a password or the token
 */
export async function logIn(user, secret) {
  localStorage.setItem(SESSION, await call("log-in", { user, secret }));
}

export async function logOut() {
  try {
    await call("log-out", {});
  } finally {
    localStorage.removeItem(SESSION);
    dispatchEvent(new Event("session"));
  }
}
