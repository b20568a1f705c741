import { tenantOf } from "../util/address.ts";
import { fingerprint } from "../util/fingerprint.ts";
import type { Labels } from "./store.ts";

/** A tenant is indexed like a label. Its text is a list of one, so no label can pass for it. */
export function labelFingerprints(labels: Labels, tenant: string | null = null): string[] {
  const indexed: string[][] = Object.entries(labels);
  if (tenant !== null) indexed.push([tenant]);
  return indexed.map((label) => fingerprint(JSON.stringify(label)));
}

export function fingerprintsOfRun({ id, labels }: { readonly id: string; readonly labels: Labels }): string[] {
  return labelFingerprints(labels, tenantOf(id));
}
