// A run's address is its tenant and its id. Stores know runs only by their addresses.

/** No tenant's name and no id holds a control character, so no id can be made to look like another tenant's address. */
export const TENANT_END = "\u001f";

/** A run with no tenant has its id as its address. */
export function addressOf(tenant: string | null | undefined, id: string): string {
  return typeof tenant === "string" ? tenant + TENANT_END + id : id;
}

export function tenantOf(address: string): string | null {
  const end = address.indexOf(TENANT_END);
  return end < 0 ? null : address.slice(0, end);
}

export function idOf(address: string): string {
  return address.slice(address.indexOf(TENANT_END) + 1);
}
