// Requests to the server.

const RETRIES = 5;

/** A token comes after the # of the printed link, which browsers send nowhere. */
export function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return;
  localStorage.setItem("token", token);
  history.replaceState(null, "", "/");
}

/** `path` is below /api/viewer/, unless it starts with a slash. Throws the server's reason. */
export async function request(path, query = {}, options = {}) {
  const address = `${path.startsWith("/") ? "" : "/api/viewer/"}${path}?${new URLSearchParams(query)}`;
  const token = localStorage.getItem("token");
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  for (let attempt = 0; ; attempt++) {
    const response = await fetch(address, { headers, ...options }).catch(() => {
      throw new Error("The server does not answer.");
    });
    if (response.ok) return response;
    if (response.status === 401) throw new Error("Open the link with the token that pleura serve printed.");
    if (response.status !== 503 || attempt === RETRIES) {
      const { detail } = await response.json().catch(() => ({}));
      throw new Error(typeof detail === "string" ? detail : `The server answered ${response.status}.`);
    }
    await new Promise((resolve) => setTimeout(resolve, 1000));
  }
}

export const get = async (path, query) => (await request(path, query)).json();
export const picture = async (path, query) => createImageBitmap(await (await request(path, query)).blob());

/** It is sent even if the page closes at once. */
export const change = (method, path, query) => request(path, query, { method, keepalive: true });
