// The gallery of detections: the same in the explorer and in the report.

import { count, counted, html } from "cocobridge/dom.js";
import { addOptions, followFilters, startGallery } from "cocobridge/gallery.js";
import { inWords, KINDS, outcomesOf, TP } from "cocobridge/outcomes.js";
import { drawScene, itemsOn, labelOf, lookOf, MOST_SHAPES, reasonOf } from "cocobridge/scene.js";
import { changed, Highest, matcher, severity } from "cocobridge/selection.js";
import { chosenRuns } from "cocobridge/view.js";

const imageName = (tables, image) => tables.images.file_name[image] || tables.images.id[image];

class Selection {
  /** `sides` are the outcomes of the baseline, if that is another run, and then of the run. */
  constructor(source, view, sides, doubts, most) {
    Object.assign(this, { source, view, sides, doubts, tables: source.tables, outcomes: sides.at(-1) });
    const change = view.change && sides.length > 1 && changed(...sides, view.change);
    const ofObjects = new Map([...doubts].filter(([item]) => item < 0));
    this.matchers = sides.map((side) => matcher(side, view, side === this.outcomes ? doubts : ofObjects, change));
    this.#rank(most);
  }

  #forEach(visit) {
    const matches = this.matchers.at(-1);
    const chosen = (item) => matches(item) && visit(item);
    if (this.view.suspect) for (const item of this.doubts.keys()) chosen(item);
    else this.outcomes.forEach(chosen);
  }

  #rank(most) {
    const { outcomes, view, tables } = this;
    const [crops, severe] = [view.show === "crops", severity(outcomes, this.doubts)];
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
    if (tables.sampled_from > byImage.length) {
      this.summary += `, in a sample of ${count(byImage.length)} of the ${count(tables.sampled_from)}`;
    }
  }

  /** An item, and what its outcome is about. In the baseline, only objects are the same. */
  #focus(side, item) {
    const { outcomes } = this;
    const doubt = this.doubts.get(item);
    const own = [item, doubt?.detection >= 0 ? doubt.detection : outcomes.other(item)];
    const object = own.find((each) => each < 0);
    const items = side === outcomes ? own : [object, object && side.other(object)];
    return [...new Set(items.filter((each) => each !== undefined))];
  }

  #panes({ image, pick }, opened) {
    const focuses = this.sides.map((side) => (pick === undefined ? undefined : this.#focus(side, pick)));
    const crop = !opened && pick !== undefined && this.sides.flatMap((side, index) => focuses[index].map(side.box));
    const drawn = this.sides.map(async (side, index) => {
      const matches = this.matchers[index];
      const chosen = (item) =>
        Boolean(matches(item) || (item >= 0 && side.kind(item) === TP && matches(side.other(item))));
      const title = this.sides.length > 1 && side.run.name;
      const options = { title, chosen, focus: focuses[index], crop: crop || undefined, opened };
      const pane = await drawScene(this.source, side, image, options);
      pane.element.classList.toggle("earlier", side !== this.outcomes);
      return pane;
    });
    return Promise.all(drawn);
  }

  #counts(image) {
    const [before, after] = [this.sides[0], this.outcomes];
    const tally = (side, outcome) => itemsOn(side, image).filter((item) => lookOf(side, item) === outcome).length;
    const text = ["tp", "fp", "fn"].map((outcome) => `${outcome.toUpperCase()} ${tally(after, outcome)}`).join(", ");
    if (before === after) return text;
    const [fixed, broke] = ["fixed", "broke"].map((change) =>
      itemsOn(after, image).filter(changed(before, after, change)),
    );
    return `${text}. Fixed ${fixed.length}, broke ${broke.length}; FP were ${tally(before, "fp")}`;
  }

  #reason(item) {
    const doubt = this.doubts.get(item);
    if (doubt) return `${inWords(doubt.kind)}? ${doubt.evidence} ${doubt.correction}`;
    const object = item < 0 ? item : this.outcomes.kind(item) === TP ? this.outcomes.other(item) : 0;
    const change = ["fixed", "broke"].find((each) => changed(this.sides[0], this.outcomes, each)(object));
    return `${change ? `${change}; ` : ""}${reasonOf(this.outcomes, item)}`;
  }

  tile = async (entry) => {
    const name = imageName(this.tables, entry.image);
    const [title, rest] =
      entry.pick === undefined
        ? [name, [this.#counts(entry.image)]]
        : [labelOf(this.outcomes, entry.pick), [this.#reason(entry.pick), name]];
    const caption = [html("b", {}, title), rest.map((text) => html("span", {}, text))];
    return { panes: await this.#panes(entry, false), caption };
  };

  open = async ({ image, pick }) => {
    const { outcomes } = this;
    const matches = this.matchers.at(-1);
    const suspect = [...this.doubts.keys()].filter((item) => outcomes.image(item) === image);
    const items = [...new Set([...itemsOn(outcomes, image), ...suspect])];
    const picked = items.find((item) => `${item}` === pick);
    const order = (item) =>
      (matches(item) ? 0 : 10) + ["fp", "fn", "tp", "truth", "ignored"].indexOf(lookOf(outcomes, item));
    const rows = items
      .sort((a, b) => order(a) - order(b))
      .slice(0, 2 * MOST_SHAPES)
      .map((item) => {
        const attributes = { type: "button", "data-item": item, "aria-pressed": `${item === picked}` };
        const words = [html("b", {}, labelOf(outcomes, item)), html("span", {}, this.#reason(item))];
        return html("button", { ...attributes, class: lookOf(outcomes, item) }, words);
      });
    const caption = [html("b", {}, imageName(this.tables, image)), html("span", {}, this.#counts(image))];
    return { panes: await this.#panes({ image, pick: picked }, true), caption, list: rows };
  };

  table = () => {
    const { outcomes, tables } = this;
    const short = (value) => Number(value?.toPrecision(7));
    const rows = [["run", "table", "record", "image_id", "file_name", "class", "outcome", "type", "score", "overlap"]];
    rows[0].push("x", "y", "width", "height", "suspect", "suspicion");
    this.#forEach((item) => {
      const [image, kind, doubt] = [outcomes.image(item), outcomes.kind(item), this.doubts.get(item)];
      rows.push([
        outcomes.run.name,
        ...(item < 0 ? ["objects", outcomes.objects.record[~item]] : ["detections", outcomes.run.record[item]]),
        ...[tables.images.id[image], tables.images.file_name[image], tables.classes[outcomes.label(item)]],
        ...[outcomes.outcome(item), kind < TP ? KINDS[kind] : "", outcomes.score(item), short(outcomes.overlap(item))],
        ...[...outcomes.box(item)].map(short),
        ...[doubt?.kind, doubt?.suspicion],
      ]);
    });
    return rows;
  };
}

export function startViewer(source, perPage) {
  const { tables } = source;
  addOptions("class", [...tables.classes.entries()]);
  addOptions(
    "slice",
    tables.fields.flatMap((field) => field.slices.map(({ value }) => Array(2).fill(`${field.name}=${value}`))),
  );
  followFilters(tables.classes, tables.runs.length);
  const select = async (view, most) => {
    const { run, baseline } = chosenRuns(view, tables.runs.length);
    const sides = [...new Set([baseline, run])].map((each) => outcomesOf(tables, each, view));
    const suspects = view.suspect ? await source.suspects(run) : [];
    const doubts = new Map(suspects.map((each) => [each.object < 0 ? each.detection : ~each.object, each]));
    return new Selection(source, view, sides, doubts, most);
  };
  startGallery(select, perPage, tables.images.id.length);
}
