import { unescape as unescaped } from "node:querystring";
import { visible } from "./terminal/text.ts";

/** Quotes one word for a POSIX shell. Invisible characters are written as byte escapes, so it can still be pasted. */
export function shellWord(word: string): string {
  if (/^[\w@%+:,./-][\w@%+=:,./-]*$/.test(word)) return word;
  if (visible(word) === word) return `'${word.replaceAll("'", "'\\''")}'`;
  const octal = (byte: number): string => `\\${byte.toString(8).padStart(3, "0")}`;
  return `$'${word.replace(/[^\w ./-]/gu, (char) => [...Buffer.from(char)].map(octal).join(""))}'`;
}

export function withoutPassword(location: string): string {
  if (!location.includes("://")) return location;
  return location
    .replace(/(?<=[?&])[^?&=]*(?==)/g, (name) => (namesPassword(name) ? "password" : name))
    .replace(/(?<=[?&])password=[^&]*&?/g, "")
    .replace(/[?&]$/, "")
    .replace(/(:\/\/[^:/]*):.*@/s, "$1@");
}

/** Reads the name as `pg` does, which undoes percent-encoding and drops tabs and line breaks. */
function namesPassword(name: string): boolean {
  return /password$/i.test(unescaped(name.replace(/[\t\n\r]/g, "")));
}
