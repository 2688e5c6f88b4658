// Turn what Python drew of an example into scenes, and into the list of what is on them.

import { labelText, shortNames } from "cocobridge/labels.js";

const NAMED_CONFUSIONS = 3;
const ORDER = ["fp", "fn", "wrong", "changed", "tp", "truth", "ignored"];

/** Shapes stand out if they are picked, or else if `isAsked` says so. The last of the `runs` is the one that is listed. */
export async function describeDrawings(source, { image, pick }, runs, isAsked, opened) {
  const [photo, drawings] = await Promise.all([source.photo(image, opened), source.drawings(image, runs, opened)]);
  const order = (shape) => (isAsked(shape) ? 0 : 10) + ORDER.indexOf(shape.look);
  const [listed, names] = [new Map(), shortNames(source.tables.runs.map(({ name }) => name))];
  const rows = drawings.map(({ panes }, side) => {
    const earlier = side < drawings.length - 1;
    const items = new Map(panes.flatMap((pane) => pane.shapes).map((shape, place) => [shape, shape.item ?? place]));
    const hasPick = !earlier && [...items.values()].some((item) => `${item}` === pick);
    let confusions = 0;
    const withState = (shape) => {
      const stands = hasPick ? `${items.get(shape)}` === pick : isAsked(shape);
      const isTooMany = shape.look === "wrong" && stands && ++confusions > NAMED_CONFUSIONS;
      const isError = shape.look === "fp" || shape.look === "fn";
      return {
        ...shape,
        item: items.get(shape),
        stands,
        named: (stands && !isTooMany) || (opened && !hasPick && isError),
      };
    };
    const shown = panes.filter((pane) => photo || !pane.needs_photo);
    return shown.map((pane) => {
      const shapes = pane.shapes.toSorted((a, b) => order(a) - order(b)).map(withState);
      for (const shape of earlier ? [] : shapes) if (shape.reason) listed.set(shape.item, shape);
      const title = [drawings.length > 1 && names[runs[side]], pane.title].filter(Boolean).join(": ");
      return { ...pane, title, earlier, photo: pane.is_opaque ? undefined : photo, shapes };
    });
  });
  const list = [...listed.values()]
    .sort((a, b) => order(a) - order(b))
    .map(({ item, look, label, reason }) => ({ item, look, title: labelText(label), text: reason }));
  const legend = [...new Map(drawings.flatMap((each) => each.legend))].map(([text, colour]) => ({ text, colour }));
  const isPhotoAlone = drawings.every(({ panes }) => panes.every((pane) => pane.needs_photo));
  return {
    rows: isPhotoAlone ? [rows[0].map((scene) => ({ ...scene, title: "" }))] : rows,
    list: [...list, ...legend],
  };
}
