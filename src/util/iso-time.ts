const ISO = /^(\d{4}-\d\d-\d\d)(?:(T\d\d:\d\d(?::\d\d(?:\.\d+)?)?)(Z|[+-]\d\d:\d\d)?)?$/;

/** NaN unless it is ISO text for a time that exists. `Date.parse` takes 30 February, and local time for no offset. */
export function parseIso(text: string): number {
  const [, date = "", time = "T00:00", offset = "Z"] = ISO.exec(text) ?? [];
  return new Date(date).toJSON()?.startsWith(date) ? Date.parse(date + time + offset) : Number.NaN;
}
