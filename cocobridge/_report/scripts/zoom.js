// Zoom and pan the panes of a stage together: by wheel, drag, pinch or double click.

const CLOSEST = 8;

/** `panes` returns those on the stage now. The result zooms about the middle, and shows all if given no factor. */
export function startZoom(stage, panes) {
  const fingers = new Map();
  let dragged = 0;
  const show = (region) => {
    for (const each of panes()) each.show(region);
  };

  function zoom(factor, event) {
    const under = panes().find((each) => each.picture.contains(event?.target)) ?? panes()[0];
    if (!under) return;
    const [x, y, width, height] = under.seen;
    if (!factor || (width / factor > under.whole[2] && height / factor > under.whole[3])) return show(under.whole);
    if (width / factor < CLOSEST) return;
    const frame = under.picture.getBoundingClientRect();
    const across = event ? (event.clientX - frame.x) / frame.width : 0.5;
    const down = event ? (event.clientY - frame.y) / frame.height : 0.5;
    const gone = 1 - 1 / factor;
    show([x + width * across * gone, y + height * down * gone, width / factor, height / factor]);
  }

  function move(event) {
    const last = fingers.get(event.pointerId);
    if (!last || !panes().length) return;
    fingers.set(event.pointerId, event);
    const [right, down] = [event.clientX - last.clientX, event.clientY - last.clientY];
    dragged += Math.hypot(right, down);
    const { seen, unit } = panes()[0];
    show([seen[0] - (right * unit) / fingers.size, seen[1] - (down * unit) / fingers.size, seen[2], seen[3]]);
    const other = [...fingers.values()].find((each) => each !== event);
    const apart = (from) => Math.hypot(from.clientX - other.clientX, from.clientY - other.clientY) || 1;
    if (other) zoom(apart(event) / apart(last), other);
  }

  stage.addEventListener("wheel", (event) => {
    event.preventDefault();
    zoom(event.deltaY < 0 ? 1.25 : 0.8, event);
  });
  stage.addEventListener("dblclick", (event) => zoom(2, event));
  stage.addEventListener("pointerdown", (event) => {
    fingers.set(event.pointerId, event);
    dragged = 0;
  });
  stage.addEventListener("pointermove", move);
  for (const end of ["pointerup", "pointercancel"]) addEventListener(end, (event) => fingers.delete(event.pointerId));
  stage.addEventListener("click", (event) => dragged > 4 && event.stopPropagation(), true);
  return zoom;
}
