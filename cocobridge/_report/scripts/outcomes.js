// What becomes of each detection and object at a score threshold. Python has done the matching, and a
// threshold only filters it.
// An item is a detection's row, or ~row for an object.

export const KINDS = [
  ...["wrong_class", "poor_localisation", "both", "duplicate", "background"],
  ...["missed", "under_threshold", "tp", "ignored"],
];
export const [WRONG_CLASS, POOR_LOCALISATION, , , , MISSED, UNDER_THRESHOLD, TP, IGNORED] = KINDS.keys();

/** An object that is under the threshold is missed too, and only a reason tells the two apart. */
export const typeOf = (kind) => (kind >= TP ? "" : KINDS[Math.min(kind, MISSED)]);
export const inWords = (name) => name.replaceAll("_", " ");

class Outcomes {
  /** `threshold` takes the place of the run's own, unless it is NaN. `verdicts` are the run's, or those in a slice. */
  constructor(tables, index, threshold, verdicts) {
    const run = { ...tables.runs[index], ...verdicts };
    Object.assign(this, { tables, index, threshold, verdicts, run, objects: tables.objects });
    const [{ score, label, object, countable }, kind] = [run, run.aim ?? run.kind];
    const thresholds = Number.isNaN(threshold) ? this.run.thresholds : this.run.thresholds.map(() => threshold);
    this.thresholds = thresholds;
    const kept = new Int32Array(score.length);
    const claim = new Int8Array(this.objects.label.length);
    /** By object: the detection that found it, else the best that counts and was aimed at it, else a lower one. */
    const partner = new Int32Array(claim.length).fill(-1);
    let count = 0;
    for (let row = 0; row < score.length; row++) {
      const counts = score[row] >= thresholds[label[row]];
      if (counts) kept[count++] = row;
      if (kind[row] !== TP && kind[row] > POOR_LOCALISATION) continue;
      const [target, strength] = [object[row], 1 + (kind[row] === TP) + 2 * counts];
      if (strength > claim[target] || (strength === claim[target] && score[row] > score[partner[target]])) {
        claim[target] = strength;
        partner[target] = row;
      }
    }
    this.kept = kept.subarray(0, count);
    this.partner = partner;
    this.objectKind = claim.map((strength, row) => {
      if (!countable[row]) return IGNORED;
      return strength > 2 ? kind[partner[row]] : strength ? UNDER_THRESHOLD : MISSED;
    });
    this.#pairUp();
  }

  /** As the confusion matrix does: each false positive in turn takes the first missed object that it fits. */
  #pairUp() {
    const { detection, object } = this.run.mix_ups;
    this.takenFor = new Map();
    for (let index = 0; index < detection.length; index++) {
      const [row, target] = [detection[index], object[index]];
      if (this.objectKind[target] === TP || this.run.kind[row] === TP || !this.counts(row)) continue;
      if (!this.takenFor.has(row) && !this.takenFor.has(~target)) this.takenFor.set(row, target).set(~target, row);
    }
  }

  counts = (row) => this.run.score[row] >= this.thresholds[this.run.label[row]];
  kind = (item) => (item < 0 ? this.objectKind[~item] : this.run.kind[item]);
  label = (item) => (item < 0 ? this.objects.label[~item] : this.run.label[item]);
  image = (item) => (item < 0 ? this.objects.image[~item] : this.run.image[item]);
  box = (item) =>
    item < 0 ? this.objects.box.subarray(4 * ~item, 4 * ~item + 4) : this.run.box.subarray(4 * item, 4 * item + 4);
  area = (item) => this.box(item)[2] * this.box(item)[3];
  /** An object has the value of its detection. */
  score = (item) => this.run.score[item < 0 ? this.partner[~item] : item];
  overlap = (item) => this.run.overlap[item < 0 ? this.partner[~item] : item];

  /** The item of the other table that this one's outcome is about, if any. */
  other(item) {
    const row = item < 0 ? this.partner[~item] : this.run.object[item];
    return row < 0 ? undefined : item < 0 ? row : ~row;
  }

  outcome(item) {
    if (item >= 0 && !this.counts(item)) return "below_threshold";
    const kind = this.kind(item);
    return kind === TP ? "tp" : kind === IGNORED ? "ignored" : item < 0 ? "fn" : "fp";
  }

  /** Its place in the confusion matrix, as actual * (classes + 1) + predicted, or -1 if it has none of its own. */
  cell(item) {
    const [background, kind, label] = [this.tables.classes.length, this.kind(item), this.label(item)];
    if (kind === IGNORED || (item < 0 && kind === TP)) return -1;
    if (item < 0) {
      // A detection outside the slice is ignored, so there the object stands for the two.
      const taker = this.takenFor.get(item);
      if (taker === undefined) return label * (background + 1) + background;
      return this.run.kind[taker] === IGNORED ? label * (background + 1) + this.run.label[taker] : -1;
    }
    const taken = kind === TP ? undefined : this.takenFor.get(item);
    const actual = kind === TP ? label : taken === undefined ? background : this.objects.label[taken];
    return actual * (background + 1) + label;
  }

  /** Visit every detection that counts, and every object. */
  forEach(visit) {
    for (let index = 0; index < this.kept.length; index++) visit(this.kept[index]);
    for (let row = 0; row < this.objectKind.length; row++) visit(~row);
  }
}

const latest = new Map();

export function outcomesOf(tables, run, view, inSlice) {
  const [threshold, verdicts] = [Number.parseFloat(view.threshold), inSlice ?? tables.runs[run].verdicts];
  const key = `${run} ${Boolean(inSlice)}`;
  if (!Object.is(latest.get(key)?.threshold, threshold) || latest.get(key).verdicts !== verdicts) {
    latest.set(key, new Outcomes(tables, run, threshold, verdicts));
  }
  return latest.get(key);
}
