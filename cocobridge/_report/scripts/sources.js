// Where the viewer gets tables, photos, outlines and suspect labels: from the server, or from the report's own file.
// A table of outlines is 0 for the objects, and then one for each run.

import { embedded, one } from "cocobridge/dom.js";

const ARRAYS = { int8: Int8Array, int16: Int16Array, int32: Int32Array, float32: Float32Array, float64: Float64Array };

/** Undo `packing.pack`. */
function unpack(buffer) {
  const length = new DataView(buffer).getUint32(0, true);
  const revive = (value) => {
    if (value?.array) return new ARRAYS[value.array](buffer, 8 + length + value.start, value.length);
    if (value && typeof value === "object") for (const key of Object.keys(value)) value[key] = revive(value[key]);
    return value;
  };
  return revive(JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 8, length))));
}

export function remembering(compute) {
  const known = new Map();
  return (key) => known.get(key) ?? known.set(key, compute(key)).get(key);
}

async function ask(path) {
  const response = await fetch(path);
  if (!response.ok) throw new Error(`${path}: ${response.statusText}`);
  return response;
}

export const askJson = async (path) => (await ask(path)).json();

export const askTables = async () => unpack(await (await ask("tables")).arrayBuffer());

export async function served() {
  const tables = await askTables();
  const sizeOf = remembering((image) => askJson(`photos/${image}/size`));
  const known = remembering(() => new Map());
  return {
    tables,
    suspects: remembering((run) => askJson(`suspects/${run}`)),
    async photo(image, large) {
      const size = tables.photographed[image] && (await sizeOf(image)).size;
      return size ? { size, url: `photos/${image}/${large ? "large" : "small"}` } : null;
    },
    async outlines(table, rows) {
      const wanted = rows.filter((row) => !known(table).has(row));
      const found = wanted.length ? await askJson(`outlines/${table}?row=${wanted.join("&row=")}`) : [];
      for (const [index, row] of wanted.entries()) known(table).set(row, found[index]);
      return rows.map((row) => known(table).get(row));
    },
  };
}

export async function enclosed() {
  const bytes = Uint8Array.from(atob(one("#sample").textContent), (letter) => letter.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  const tables = unpack(await new Response(stream).arrayBuffer());
  const photos = embedded("#photos");
  return {
    tables,
    suspects: (run) => tables.suspects[run],
    photo: (image) => photos[image],
    outlines: (table, rows) => rows.map((row) => tables.outlines[table][row]),
  };
}
