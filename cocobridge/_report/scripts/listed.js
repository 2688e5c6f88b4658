// Examples that Python has listed in order: a tracker's switches, or the images on which predictions drifted.
//
// `rows` has what the filters choose from, the worst first: each one's `image`, `run`, `type`, and `labels` by side.

import { counted } from "cocobridge/dom.js";
import { describeDrawings } from "cocobridge/drawings.js";
import { imageName, inSliceOfImages } from "cocobridge/gallery.js";
import { chosenRuns, position } from "cocobridge/view.js";

export { counts, PER_PAGE } from "cocobridge/samples.js";

export function select(source, view, most) {
  const { tables } = source;
  const { rows, classes, types, columns } = tables;
  const [{ run }, label] = [chosenRuns(view, tables.runs.length), position(view.class, classes.length)];
  const [inSlice, type] = [inSliceOfImages(tables, view) ?? (() => true), types.includes(view.type) && view.type];
  const chosen = [...rows.image.keys()].filter(
    (row) =>
      rows.run[row] === run &&
      inSlice(rows.image[row]) &&
      (!type || types[rows.type[row]] === type) &&
      (label === undefined || rows.labels.some((side) => side[row] === label)),
  );
  const byImage = new Map(chosen.map((row) => [rows.image[row], []]));
  for (const row of chosen) byImage.get(rows.image[row]).push(row);
  const images = [...byImage.keys()].sort((a, b) => (view.sort === "order" ? a - b : 0));
  const inImages = tables.counts === tables.unit ? "" : `${counted(chosen.length, tables.counts)} in `;
  return {
    entries: images.slice(0, most).map((image) => ({ image })),
    total: images.length,
    summary: `${inImages}${counted(images.length, tables.unit)}`,
    async describe(entry, opened) {
      // Nearly every row may have changed slightly, so a slight change is highlighted only if it is the image's worst.
      const own = byImage.get(entry.image) ?? [];
      const asked = new Set(own.filter((row, at) => !at || !rows.is_slight?.[row]).map((row) => rows.item?.[row]));
      const isAsked = ({ item, look }) => (types.length ? asked.has(item) : look !== "ignored");
      const { rows: scenes, list } = await describeDrawings(source, entry, [run], isAsked, opened);
      const texts = [...own.slice(0, 1).map((row) => rows.text[row]), tables.captions[entry.image]];
      return { rows: scenes, list, caption: [imageName(tables, entry.image), ...texts] };
    },
    table: () => [columns.map(([name]) => name), ...chosen.map((row) => columns.map(([, values]) => values[row]))],
  };
}
