import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { onTestFinished } from "vitest";

/** A loopback proxy in front of a test's database, which can drop bytes as a firewall does: without closing anything. */
export async function startProxy(url: string) {
  const { hostname, port } = new URL(url);
  const links: { sockets: Socket[]; silent: boolean }[] = [];
  let admits = true;
  const server = createServer({ allowHalfOpen: true, noDelay: true }, (near) => {
    const far = connect({ host: hostname, port: Number(port || 5432), noDelay: true });
    const link = { sockets: [near, far], silent: !admits };
    links.push(link);
    for (const [from, to] of [link.sockets, link.sockets.toReversed()]) {
      from.on("data", (bytes) => link.silent || to.write(bytes));
      from.on("end", () => link.silent || to.end());
      from.on("error", () => link.silent || to.destroy());
    }
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  const cut = () => {
    for (const socket of links.flatMap(({ sockets }) => sockets)) socket.destroy();
  };
  onTestFinished(() => {
    server.close();
    cut();
  });
  return {
    url: Object.assign(new URL(url), { host: `127.0.0.1:${(server.address() as AddressInfo).port}` }).href,
    connections: () => links.length,
    /** Silences the connections that are open. With `newToo`, also those to come, until `mend`. */
    silence({ newToo = false } = {}) {
      admits = !newToo;
      for (const link of links) link.silent = true;
    },
    mend() {
      admits = true;
      cut();
    },
  };
}
