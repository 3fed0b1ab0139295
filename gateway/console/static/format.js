export const NOTHING = "–";

const number = (options) => new Intl.NumberFormat("en-US", options).format;
const date = (options) => {
  const format = new Intl.DateTimeFormat("en-US", {
    timeZone: "UTC",
    hourCycle: "h23",
    ...options,
  });
  return (at) => format.format(new Date(at));
};

export const count = number({});
export const compact = number({ notation: "compact", maximumFractionDigits: 1 });
export const percent = number({ style: "percent", maximumFractionDigits: 1 });

export const day = date({ month: "short", day: "numeric" });
export const fullDay = date({ year: "numeric", month: "short", day: "numeric" });
export const hour = date({ hour: "2-digit", minute: "2-digit" });
const clock = date({ timeStyle: "medium" });
export const moment = (at) => `${day(at)}, ${clock(at)}`;

const DOLLARS = { style: "currency", currency: "USD" };
const cents = number(DOLLARS);
const fractionOfCent = number({ ...DOLLARS, maximumSignificantDigits: 2 });
export const usdTick = number({ ...DOLLARS, notation: "compact", maximumSignificantDigits: 3 });

// Rounded, but never to zero.
export function usd(amount) {
  return Number(amount) && Math.abs(amount) < 0.01 ? fractionOfCent(amount) : cents(amount);
}

const millionths = number({ ...DOLLARS, minimumFractionDigits: 6 });

// For one request's amounts, which line up in a column.
export const fineUsd = (amount) => (Number(amount) < 1e-6 ? usd(amount) : millionths(amount));

// Given a string, Intl keeps every digit.
export const exactUsd = number({ ...DOLLARS, maximumFractionDigits: 12 });

export function duration(ms) {
  if (ms === null) return NOTHING;
  return ms < 1000 ? `${Number(ms.toFixed(2))} ms` : `${Number((ms / 1000).toFixed(1))} s`;
}

export const inputTokens = (usage) => usage.input + usage.cache_read + usage.cache_write;
export const words = (name) => name.replace("pre_flight", "pre-flight").replaceAll("_", " ");
