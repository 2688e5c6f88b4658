// The examples of detection: which detections and objects a view asks for, and how they are drawn.

import { all, counted } from "cocobridge/dom.js";
import { Highest, imageName } from "cocobridge/gallery.js";
import { labelText, shortNames } from "cocobridge/labels.js";
import { inWords, outcomesOf, TP, typeOf, UNDER_THRESHOLD } from "cocobridge/outcomes.js";
import { MOST_SHAPES } from "cocobridge/pane.js";
import { changed, matcher, severity } from "cocobridge/selection.js";
import { remembering } from "cocobridge/sources.js";
import { chosenRuns } from "cocobridge/view.js";

export { counts } from "cocobridge/counts.js";
export const PER_PAGE = 24;
const SIGNS = { tp: "TP", fp: "FP", fn: "FN", ignored: "ignored", below_threshold: "low", truth: "label" };

const namesOf = remembering(shortNames);

/** Index a table by image, as a linked list through its rows. */
const indexOf = remembering((table) => {
  const [first, next] = [new Map(), new Int32Array(table.image.length)];
  for (let row = next.length - 1; row >= 0; row--) {
    const image = table.image[row];
    next[row] = table.image[row + 1] === image ? row + 1 : (first.get(image) ?? -1);
    if (table.image[row - 1] !== image) first.set(image, row);
  }
  return { first, next };
});

function* rowsOn(table, image) {
  const { first, next } = indexOf(table);
  for (let row = first.get(image) ?? -1; row >= 0; row = next[row]) yield row;
}

/** List an image's detections that count, and all its objects. */
function itemsOn(outcomes, image) {
  const detections = [...rowsOn(outcomes.run, image)].filter(outcomes.counts);
  return [...detections, ...[...rowsOn(outcomes.objects, image)].map((row) => ~row)];
}

/** Truncate instead of rounding, so that a value under a threshold never seems to reach it. */
const cutOff = (value) => (Math.floor(value * 100 + 1e-5) / 100).toFixed(2);
const scoreText = (outcomes, row) =>
  outcomes.counts(row) ? outcomes.score(row).toFixed(2) : cutOff(outcomes.score(row));

const lookOf = (outcomes, item) => (item < 0 && outcomes.kind(item) === TP ? "truth" : outcomes.outcome(item));

function labelOf(outcomes, item, names = outcomes.tables.classes) {
  const look = lookOf(outcomes, item);
  const sign = look === "ignored" && outcomes.objects.crowd[~item] ? "crowd" : SIGNS[look];
  return [sign, names[outcomes.label(item)], item < 0 ? "" : scoreText(outcomes, item)];
}

/** Say why an item has its outcome. */
function reasonOf(outcomes, item) {
  const [kind, other] = [outcomes.kind(item), outcomes.other(item)];
  const type = inWords(typeOf(kind)) + (kind === UNDER_THRESHOLD ? ", under threshold" : "");
  if (other === undefined) return type;
  const name = outcomes.tables.classes[outcomes.label(other)];
  const fit = `${outcomes.tables.overlap} ${cutOff(outcomes.overlap(item))}`;
  const about = item < 0 ? `${name} ${scoreText(outcomes, other)} at ${fit}` : `${fit} with ${name}`;
  return type ? `${type}: ${about}` : about;
}

async function outlinesOf(source, outcomes, items) {
  if (!source.tables.outlined) return new Map();
  const [objects, detections] = [items.filter((item) => item < 0), items.filter((item) => item >= 0)];
  const rows = objects.map((item) => ~item);
  const found = await Promise.all([
    source.details("outlines", 0, rows),
    source.details("outlines", outcomes.index + 1, detections),
  ]);
  const paths = found.flat();
  return new Map([...objects, ...detections].map((item, index) => [item, paths[index]]));
}

/**
 * Build the scene of one image. The items in `focus` are highlighted, or without a focus those that are `chosen`. The
 * items in `also` are drawn whatever their outcome.
 */
async function sceneOf(source, outcomes, image, { chosen, focus, also, crop, opened }) {
  const { tables } = outcomes;
  const stands = remembering((item) => (focus ? focus.includes(item) : chosen(item)));
  const usual = itemsOn(outcomes, image).filter((item) => item >= 0 || outcomes.kind(item) !== TP);
  const every = [...new Set([...(focus ?? []), ...also, ...usual])].sort((a, b) => stands(b) - stands(a));
  const items = every.slice(0, MOST_SHAPES);
  const [photo, outlines] = await Promise.all([
    source.photo(image, Boolean(opened || crop)),
    outlinesOf(source, outcomes, items),
  ]);
  const shapes = items.map((item) => ({
    item,
    look: lookOf(outcomes, item),
    label: labelOf(outcomes, item, namesOf(tables.classes)),
    box: outcomes.box(item),
    paths: outlines.get(item),
    stands: stands(item),
    named: (opened && !focus) || stands(item),
  }));
  const size = [...tables.images.size.subarray(2 * image, 2 * image + 2)];
  return { size, photo, shapes, crop, left_out: every.length - items.length };
}

class Selection {
  /** `sides` are the outcomes of the baseline, if that is another run, and then of the run. */
  constructor(source, view, sides, suspects, most) {
    Object.assign(this, { source, view, sides, suspects, tables: source.tables, outcomes: sides.at(-1) });
    const change = view.change && sides.length > 1 && changed(...sides, view.change, view.type);
    const ofObjects = new Map([...suspects].filter(([item]) => item < 0));
    this.matchers = sides.map((side) => matcher(side, view, side === this.outcomes ? suspects : ofObjects, change));
    this.#rank(most);
  }

  #forEach(visit) {
    const matches = this.matchers.at(-1);
    const chosen = (item) => matches(item) && visit(item);
    if (this.view.suspect) for (const item of this.suspects.keys()) chosen(item);
    else this.outcomes.forEach(chosen);
  }

  #rank(most) {
    const { outcomes, view, tables } = this;
    const [crops, severe] = [view.show === "crops", severity(outcomes, this.suspects)];
    const weights = {
      count: crops ? severe : () => 1,
      size: outcomes.area,
      order: crops ? (item) => -outcomes.image(item) : () => 0,
    };
    const weigh = Object.hasOwn(weights, view.sort) ? weights[view.sort] : severe;
    const [highest, byImage] = [new Highest(most), new Float64Array(tables.images.id.length).fill(Number.NaN)];
    const strongest = view.suspect || view.sort === "size";
    let [items, images] = [0, 0];
    this.#forEach((item) => {
      const [image, weight] = [outcomes.image(item), weigh(item)];
      items++;
      byImage[image] = strongest ? Math.max(byImage[image] || 0, weight) : (byImage[image] || 0) + weight;
      // Of objects that were missed outright, the largest is the most surprising.
      if (crops) highest.add(weight === 1 ? 1 + outcomes.area(item) : weight, item);
    });
    byImage.forEach((weight, image) => {
      if (Number.isNaN(weight)) return;
      images++;
      if (!crops) highest.add(weight, image);
    });
    this.entries = highest
      .values()
      .map((each) => (crops ? { image: outcomes.image(each), pick: each } : { image: each }));
    this.total = crops ? items : images;
    this.summary = `${counted(items, "example")} in ${counted(images, "image")}`;
  }

  /** Return an item and the item that its outcome concerns. The baseline shares only the objects with the run. */
  #focus(side, item) {
    const { outcomes } = this;
    const suspect = this.suspects.get(item);
    const own = [item, suspect?.detection >= 0 ? suspect.detection : outcomes.other(item)];
    const object = own.find((each) => each < 0);
    const items = side === outcomes ? own : [object, object && side.other(object)];
    return [...new Set(items.filter((each) => each !== undefined))];
  }

  #suspectsOn(image) {
    return [...this.suspects.keys()].filter((item) => this.outcomes.image(item) === image);
  }

  #rows({ image, pick }, opened) {
    const focuses = this.sides.map((side) => (pick === undefined ? undefined : this.#focus(side, pick)));
    const crop = !opened && pick !== undefined && this.sides.flatMap((side, index) => focuses[index].map(side.box));
    const rows = this.sides.map(async (side, index) => {
      const matches = this.matchers[index];
      const chosen = (item) =>
        Boolean(matches(item) || (item >= 0 && side.kind(item) === TP && matches(side.other(item))));
      const earlier = side !== this.outcomes;
      const also = this.#suspectsOn(image).filter((item) => (item < 0 || !earlier) && matches(item));
      const options = { chosen, focus: focuses[index], also, crop: crop || undefined, opened };
      const scene = await sceneOf(this.source, side, image, options);
      return [{ ...scene, title: this.sides.length > 1 && side.run.name, earlier }];
    });
    return Promise.all(rows);
  }

  #counts(image) {
    const [before, after] = [this.sides[0], this.outcomes];
    const tally = (side, outcome) => itemsOn(side, image).filter((item) => lookOf(side, item) === outcome).length;
    const text = ["tp", "fp", "fn"].map((outcome) => `${outcome.toUpperCase()} ${tally(after, outcome)}`).join(", ");
    if (before === after) return text;
    const [fixed, broke] = ["fixed", "broke"].map((change) =>
      itemsOn(after, image).filter(changed(before, after, change)),
    );
    return `${text}. Fixed ${fixed.length}, broke ${broke.length}. The baseline has ${tally(before, "fp")} FP`;
  }

  #reason(item) {
    const suspect = this.suspects.get(item);
    if (suspect) return `${inWords(suspect.kind)}? ${suspect.evidence} ${suspect.correction}`;
    const object = item < 0 ? item : this.outcomes.kind(item) === TP ? this.outcomes.other(item) : 0;
    const change = ["fixed", "broke"].find((each) => changed(this.sides[0], this.outcomes, each)(object));
    return `${change ? `${change}; ` : ""}${reasonOf(this.outcomes, item)}`;
  }

  async describe({ image, pick }, opened) {
    const { outcomes } = this;
    const whole = [imageName(this.tables, image), this.#counts(image)];
    if (!opened) {
      const caption = pick === undefined ? whole : [labelText(labelOf(outcomes, pick)), this.#reason(pick), whole[0]];
      return { rows: await this.#rows({ image, pick }, false), caption };
    }
    const matches = this.matchers.at(-1);
    const items = [...new Set([...itemsOn(outcomes, image), ...this.#suspectsOn(image)])];
    const order = (item) =>
      (matches(item) ? 0 : 10) + ["fp", "fn", "tp", "truth", "ignored"].indexOf(lookOf(outcomes, item));
    const list = items
      .sort((a, b) => order(a) - order(b))
      .map((item) => {
        const [look, title] = [lookOf(outcomes, item), labelText(labelOf(outcomes, item))];
        return { item, look, title, text: this.#reason(item) };
      });
    const picked = items.find((item) => `${item}` === pick);
    return { rows: await this.#rows({ image, pick: picked }, true), caption: whole, list };
  }

  table() {
    const { outcomes, tables } = this;
    const short = (value) => Number(value?.toPrecision(7));
    const rows = [["run", "table", "record", "image_id", "file_name", "class", "outcome", "type", "score", "overlap"]];
    rows[0].push("x", "y", "width", "height", "suspect", "suspicion");
    this.#forEach((item) => {
      const [image, kind, suspect] = [outcomes.image(item), outcomes.kind(item), this.suspects.get(item)];
      rows.push([
        outcomes.run.name,
        ...(item < 0 ? ["objects", outcomes.objects.record[~item]] : ["detections", outcomes.run.record[item]]),
        ...[tables.images.id[image], tables.images.file_name[image], tables.classes[outcomes.label(item)]],
        ...[outcomes.outcome(item), typeOf(kind), outcomes.score(item), short(outcomes.overlap(item))],
        ...[...outcomes.box(item)].map(short),
        ...[suspect?.kind, suspect?.suspicion],
      ]);
    });
    return rows;
  }
}

const itemOf = (suspect) => (suspect.object < 0 ? suspect.detection : ~suspect.object);

/** In a slice of objects, the verdicts are those that Python gives with `--where`. */
export async function select(source, view, most) {
  const { tables } = source;
  const { run, baseline } = chosenRuns(view, tables.runs.length);
  const slice = tables.slices.findIndex(({ name, chosen }) => name === view.slice && !chosen);
  const sideOf = async (index) => {
    const [inSlice] = slice < 0 ? [] : await source.details("verdicts", index, [slice]);
    return outcomesOf(tables, index, view, inSlice);
  };
  const sides = await Promise.all([...new Set([baseline, run])].map(sideOf));
  const suspects = view.suspect ? await source.details("suspects", run) : [];
  return new Selection(source, view, sides, new Map(suspects.map((each) => [itemOf(each), each])), most);
}

/** Let each suspect label in the report's table open its own image, whose number is known only in the sample. */
export function completeLinks({ tables }) {
  for (const link of all("[data-suspect]")) {
    const { run } = link.closest("[data-run]").dataset;
    const suspect = tables.details.suspects[run].find(({ rank }) => `${rank}` === link.dataset.suspect);
    if (!suspect) continue;
    const item = itemOf(suspect);
    link.hash += `&open=${item < 0 ? tables.objects.image[~item] : tables.runs[run].image[item]}&pick=${item}`;
  }
}
