// Where the viewer gets tables, photos, drawings and details: from the server, or from the report's own file.
// Details are what is needed only now and then: outlines, suspect labels, and the verdicts within a slice.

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

const askTables = async (path) => unpack(await (await ask(path)).arrayBuffer());

/** Undo `packing.compressed`. */
export async function uncompressed(text) {
  const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return unpack(await new Response(stream).arrayBuffer());
}

/** Remember the latest answers, but not a failure. */
function recalling(most, compute) {
  const known = new Map();
  return async (key) => {
    if (!known.has(key)) known.set(key, compute(key));
    if (known.size > most) known.delete(known.keys().next().value);
    try {
      return await known.get(key);
    } catch (error) {
      known.delete(key);
      throw error;
    }
  };
}

export async function served() {
  const tables = await askTables("tables");
  const aboutPhoto = recalling(1000, async (image) => (await ask(`photos/${image}/size`)).json());
  const [small, large] = [500, 6].map((most) => recalling(most, askTables));
  const listed = (name, values) => values.map((value) => `${name}=${value}`).join("&");
  return {
    tables,
    async photo(image, isLarge) {
      const about = tables.has_photos ? await aboutPhoto(image) : undefined;
      return about?.size ? { ...about, url: `photos/${image}/${isLarge ? "large" : "small"}` } : about;
    },
    async drawings(image, runs, isLarge) {
      return (
        await (isLarge ? large : small)(`drawings/${image}/${isLarge ? "large" : "small"}?${listed("run", runs)}`)
      ).runs;
    },
    async details(name, number, rows) {
      if (rows?.length === 0) return [];
      const path = `details/${name}/${number}?${listed("row", rows ?? [])}`;
      return (await (name === "verdicts" ? large : small)(path))[name];
    },
    sliceCounts: (query) => askTables(`slices/${query}`),
  };
}

export async function enclosed() {
  const tables = await uncompressed(one("#sample").textContent);
  const [photos, drawings] = ["#photos", "#drawings"].map((selector) => embedded(selector));
  const drawn = remembering((image) => uncompressed(drawings[image]));
  return {
    tables,
    photo: (image) => photos[image] ?? undefined,
    async drawings(image, runs) {
      const every = (await drawn(image)).runs;
      return runs.map((run) => every[run]);
    },
    details: (name, number, rows) =>
      rows?.map((row) => tables.details[name][number][row]) ?? tables.details[name][number],
  };
}
