// A store's cursor counts every tenant's runs, so a tenant gets it encrypted, and bound to its own name.
import { createCipheriv, createDecipheriv, createHmac } from "node:crypto";
import { notACursor } from "../../stores/listing.ts";
import type { StoreClient } from "../io/store-client.ts";

const CIPHER = "aes-256-gcm";
const [NONCE_BYTES, TAG_BYTES] = [12, 16];
/** So that a cursor's length does not tell the size of the store. */
const PADDED_CHARS = 48;

/** As the part of a page that holds it. The same place gives the same text, so a page that is polled stays the same. */
export async function sealCursor(store: StoreClient, cursor: string | undefined): Promise<{ cursor?: string }> {
  if (cursor === undefined) return {};
  if (store.tenant === null) return { cursor };
  const nonce = (await derive(store, `nonce ${cursor}`)).subarray(0, NONCE_BYTES);
  const cipher = createCipheriv(CIPHER, await derive(store, "key"), nonce);
  const body = [cipher.update(JSON.stringify(cursor).padEnd(PADDED_CHARS)), cipher.final()];
  return { cursor: Buffer.concat([nonce, cipher.getAuthTag(), ...body]).toString("hex") };
}

export async function openCursor(store: StoreClient, given: string | null | undefined): Promise<string | undefined> {
  if (given === undefined || given === null || store.tenant === null) return given ?? undefined;
  const key = await derive(store, "key");
  try {
    const bytes = Buffer.from(String(given), "hex");
    const decipher = createDecipheriv(CIPHER, key, bytes.subarray(0, NONCE_BYTES), { authTagLength: TAG_BYTES });
    decipher.setAuthTag(bytes.subarray(NONCE_BYTES, NONCE_BYTES + TAG_BYTES));
    return JSON.parse(
      Buffer.concat([decipher.update(bytes.subarray(NONCE_BYTES + TAG_BYTES)), decipher.final()]).toString(),
    );
  } catch {
    throw notACursor(given);
  }
}

async function derive(store: StoreClient, purpose: string): Promise<Buffer> {
  const { secret } = store.connection.knownState ?? (await store.state());
  return createHmac("sha256", secret)
    .update(JSON.stringify(["cursor", store.tenant, purpose]))
    .digest();
}
