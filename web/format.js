// Formats numbers, times and enum values for display.

/** @param {number} count */
export const formatNumber = (count) => count.toLocaleString("en");

/** @param {number} count @param {string} noun */
export const pluralize = (count, noun) => `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {number} ratio */
export const formatPercent = (ratio) => `${Math.round(ratio * 100)}%`;

/** @param {number} cost */
export const formatDollars = (cost) => `$${cost.toFixed(cost > 0 && cost < 1 ? 4 : 2)}`;

/** @param {string} text */
export const capitalize = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** Formats `not_planned` as "not planned". @param {string} reason */
export const formatCloseReason = (reason) => reason.replace("_", " ");

/** @type {Record<FailureReason, string>} */
const FAILURE_DESCRIPTIONS = {
  rate_limited: "the provider's rate limit was reached",
  quota: "the provider's quota is used up",
  auth: "the provider rejected its API key",
  unsupported_parameter: "the provider rejected a request parameter",
  too_long: "the provider rejected the request as too long",
  unusable_reply: "its response could not be parsed",
  refused: "the provider rejected the request",
  unavailable: "the provider is unavailable",
};

/** Returns a clause that explains why a call to a model failed. @param {FailureReason} reason */
export const describeFailure = (reason) => FAILURE_DESCRIPTIONS[reason] ?? FAILURE_DESCRIPTIONS.unavailable;

/** Each unit's symbol and its length in seconds, longest first. @type {[string, number][]} */
const TIME_UNITS = [
  ["y", 365 * 86400],
  ["d", 86400],
  ["h", 3600],
  ["min", 60],
];

/** Returns a relative time, such as "3 h ago" or "in 5 min". @param {string} timestamp */
export function formatRelativeTime(timestamp) {
  const seconds = (Date.parse(timestamp) - Date.now()) / 1000;
  const [unit, unitSeconds] = TIME_UNITS.find(([, unitSeconds]) => Math.abs(seconds) >= unitSeconds) ?? [];
  if (!unitSeconds) return seconds > 1 ? "in under a minute" : "just now";
  const duration = `${Math.round(Math.abs(seconds) / unitSeconds)} ${unit}`;
  return seconds > 0 ? `in ${duration}` : `${duration} ago`;
}

/** Formats `timestamp` in the browser's time zone. The date is omitted if it is today. @param {string} timestamp */
export function formatLocalTime(timestamp) {
  const time = new Date(timestamp);
  const isToday = time.toDateString() === new Date().toDateString();
  return time.toLocaleString(undefined, { dateStyle: isToday ? undefined : "medium", timeStyle: "short" });
}

/**
 * Converts the timestamps in a server message to the browser's time zone, and removes its backticks.
 * @param {string} message
 */
export const formatServerMessage = (message) =>
  message.replace(/\d{4}-\d\d-\d\dT[\d:]{8}Z/g, formatLocalTime).replaceAll("`", "");
