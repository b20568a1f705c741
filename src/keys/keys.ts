// The keys that a process is given, and how a text is sealed under one.
import { createCipheriv, createDecipheriv, createHmac } from "node:crypto";
import { KeelsonError } from "../util/errors.ts";
import { SEALED } from "../util/sealed.ts";

/** `id` names the key in what it seals, and gives nothing of it away. */
export type Key = { readonly id: string; readonly derive: (...purpose: string[]) => Buffer };

/** The first is the current one. */
export type Keys = readonly [Key, ...Key[]];

const ID_CHARS = 12;
const SALT_BYTES = 24;
const TAG_BYTES = 16;
const BODY_AT = SEALED.length + ID_CHARS + 1;
/** No two texts share a cipher key, so they can share a nonce. */
const NONCE = Buffer.alloc(12);

/** The option, or else KEELSON_KEYS. Undefined if there are none. */
export function keysFrom(given: unknown, variable: string | undefined = process.env.KEELSON_KEYS): Keys | undefined {
  const source = given === undefined ? "KEELSON_KEYS" : "keys";
  const refuse = (problem: string): KeelsonError =>
    new KeelsonError(
      "INVALID_KEY",
      `${problem} A key is 32 random bytes in base64, as "openssl rand -base64 32" prints. Give the current one first.`,
    );
  // An empty variable is more often a secret that failed to load than a wish for plain text.
  if (given === undefined && variable?.trim() === "") throw refuse("KEELSON_KEYS is empty. Unset it to use no keys.");
  const texts = given === undefined ? (variable?.split(",") ?? []) : given;
  if (!Array.isArray(texts)) throw refuse("keys must be a list.");
  const [current, ...older] = Array.from(texts, (text: unknown, at) => {
    const which = `Key ${at + 1} of ${source}`;
    if (typeof text !== "string") throw refuse(`${which} is not a string.`);
    if (!/^[\w+/-]+={0,2}$/.test(text.trim())) throw refuse(`${which} is not base64.`);
    const bytes = Buffer.from(text.trim(), "base64");
    if (bytes.length !== 32) throw refuse(`${which} has ${bytes.length} bytes.`);
    const derive = (...purpose: string[]): Buffer => hmac(bytes, JSON.stringify(["keelson", ...purpose]));
    return { id: derive("id").toString("base64url").slice(0, ID_CHARS), derive };
  });
  return current && [current, ...older];
}

/** The id of the key that a text says it is sealed under. Undefined for plain text. */
export function keyIdOf(text: string): string | undefined {
  return text.startsWith(SEALED) ? text.slice(SEALED.length, BODY_AT - 1) : undefined;
}

/**
 * AES-256-GCM with a key for each text, so there is no limit on how many it seals. That key comes from an HMAC of the
 * text and its place: nothing depends on a random source, and a write that is sent again has the same bytes.
 */
export class Cipher {
  readonly #prefix: string;
  readonly #salts: Buffer;
  readonly #keys: Buffer;

  /** What is sealed in one `scope` opens in no other. */
  constructor(key: Key, scope: string) {
    this.#prefix = `${SEALED}${key.id}.`;
    this.#salts = key.derive("salts", scope);
    this.#keys = key.derive("keys", scope);
  }

  seal(place: readonly (string | number)[], text: string): string {
    const [where, bytes] = [JSON.stringify(place), Buffer.from(text)];
    const salt = hmac(this.#salts, where, bytes).subarray(0, SALT_BYTES);
    const cipher = createCipheriv("aes-256-gcm", hmac(this.#keys, salt, where), NONCE);
    const parts = [salt, cipher.update(bytes), cipher.final(), cipher.getAuthTag()];
    return this.#prefix + Buffer.concat(parts).toString("base64url");
  }

  /** Undefined unless this cipher sealed it for this place. */
  open(place: readonly (string | number)[], sealed: string): string | undefined {
    const bytes = Buffer.from(sealed.slice(BODY_AT), "base64url");
    if (!sealed.startsWith(this.#prefix) || bytes.length < SALT_BYTES + TAG_BYTES) return undefined;
    const key = hmac(this.#keys, bytes.subarray(0, SALT_BYTES), JSON.stringify(place));
    const decipher = createDecipheriv("aes-256-gcm", key, NONCE).setAuthTag(bytes.subarray(-TAG_BYTES));
    const plain = decipher.update(bytes.subarray(SALT_BYTES, -TAG_BYTES));
    try {
      decipher.final();
    } catch {
      return undefined;
    }
    return plain.toString();
  }
}

function hmac(key: Buffer, ...parts: (string | Buffer)[]): Buffer {
  return parts.reduce((mac, part) => mac.update(part), createHmac("sha256", key)).digest();
}
