// The HTTP client for the server's API.

const TOKEN_STORAGE_KEY = "triage-ledger-token";
const REQUEST_TIMEOUT_MS = 65_000;
/** Browsers limit the total size of `keepalive` bodies to 64 KiB. */
const MAX_KEEPALIVE_BODY_LENGTH = 16_000;

export class ApiError extends Error {
  /** @param {string} message @param {number} status the HTTP status, or 0 if the server did not respond */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** @param {unknown} error */
export const getErrorMessage = (error) => (error instanceof Error ? error.message : `${error}`);

export const hasToken = () => localStorage.getItem(TOKEN_STORAGE_KEY) !== null;

/** @param {string | null} token */
export const storeToken = (token) =>
  token ? localStorage.setItem(TOKEN_STORAGE_KEY, token) : localStorage.removeItem(TOKEN_STORAGE_KEY);

/**
 * Throws an `ApiError` unless the response is a success or has per-review `results`.
 * @param {string} path
 * @param {RequestInit} [options]
 */
export async function sendRequest(path, options = {}, token = localStorage.getItem(TOKEN_STORAGE_KEY)) {
  const headers = new Headers(options.headers);
  if (token && /^[ -~]+$/.test(token)) headers.set("authorization", `Bearer ${token}`);
  const signal = AbortSignal.timeout(REQUEST_TIMEOUT_MS);
  const response = await fetch(path, { cache: "no-cache", signal, ...options, headers }).catch(() => {
    throw new ApiError("The server is not responding", 0);
  });
  if (response.ok) return response;
  const body = await response.json().catch(() => ({}));
  if (body.results) return Response.json(body);
  throw new ApiError(body.error ?? `The server responded with HTTP status ${response.status}`, response.status);
}

/** @param {string} path @param {Record<string, string | number>} [query] */
export async function getJson(path, query = {}) {
  const search = new URLSearchParams(Object.entries(query).map(([name, value]) => [name, `${value}`]));
  return (await sendRequest(search.size ? `${path}?${search}` : path)).json();
}

/**
 * Posts `fields` as JSON. A small request uses `keepalive`, so it completes even if the tab is closed.
 * @param {string} path
 * @param {object} fields
 */
export async function postJson(path, fields) {
  const body = JSON.stringify(fields);
  const headers = { "content-type": "application/json" };
  return (
    await sendRequest(path, { method: "POST", headers, body, keepalive: body.length < MAX_KEEPALIVE_BODY_LENGTH })
  ).json();
}

/**
 * Returns the stored text with this `hash`, or null if `hash` is invalid, or the text is missing or needs a token.
 * @param {string | null | undefined} hash
 */
export async function fetchStoredText(hash) {
  if (!hash || !/^[0-9a-f]{64}$/.test(hash)) return null;
  try {
    return await (await sendRequest(`texts/${hash}`)).text();
  } catch (error) {
    if (error instanceof ApiError && [401, 404].includes(error.status)) return null;
    throw error;
  }
}

/** Returns whether the server accepts `token`. Throws on any error other than a 401. @param {string} token */
export async function isTokenAccepted(token) {
  try {
    return Boolean((await (await sendRequest("api/status", {}, token)).json()).service?.can_read_texts);
  } catch (error) {
    if (error instanceof ApiError && error.status === 401) return false;
    throw error;
  }
}
