// Rekeys a store, and is killed just after its nth change to it.
import { createRuntime, openStore, type Store } from "keelson";

const [location, nth] = process.argv.slice(2);
let left = Number(nth);

function dying(store: Store): Store {
  const fatal =
    (method) =>
    async (...args) => {
      const answer = await method(...args);
      if (--left === 0) process.kill(process.pid, "SIGKILL");
      return answer;
    };
  const changes = ["changeState", "rewrite", "compact"].map((name) => [name, fatal(store[name])]);
  return { ...store, ...Object.fromEntries(changes), under: (id) => dying(store.under(id)) };
}

const store = await openStore(location);
await (await createRuntime({ store: dying(store) })).rekey();
await store.close();
