import { fill, h, svg } from "./dom.js";
import { card } from "./widgets.js";

const MARGIN = { top: 10, bottom: 22 };
const CHARACTER_WIDTH = 6.5;
const LABEL_SPACING = 70;

// `series` are { name, colour, of: point => number or null }. Bars stack, and lines do not.
export function chart(spec) {
  const { title, series } = spec;
  const box = h("div.chart", { role: "img", "aria-label": `${title} over time` });
  new ResizeObserver(() => box.clientWidth && draw(box, spec)).observe(box);
  const legend = series.map(({ name, colour }) => h(`span.legend.${colour}`, name));
  return card(title, series.length > 1 && h("div.row", legend), box);
}

function draw(box, spec) {
  const { points, lines, tick } = spec;
  const { clientWidth: width, clientHeight: height } = box;
  const ticks = ticksFor(spec);
  const left = 16 + CHARACTER_WIDTH * Math.max(...ticks.map((value) => tick(value).length));
  const step = (width - left) / points.length;
  const floor = height - MARGIN.bottom;
  const x = (index) => left + (index + 0.5) * step;
  const y = (value) => floor - (value / ticks.at(-1)) * (floor - MARGIN.top);
  const plot = { ...spec, x, y, step, width, height, left };
  const tip = h("div.tip", { hidden: true });
  const marks = lines ? drawLines(plot) : drawBars(plot);
  fill(box, svg("svg", { width, height }, drawAxes(plot, ticks), marks, hovers(plot, tip)), tip);
}

function ticksFor({ points, series, lines, whole }) {
  const heights = points.map((point) => {
    const values = series.map(({ of }) => of(point) ?? 0);
    return lines ? Math.max(...values) : values.reduce((sum, value) => sum + value);
  });
  const most = Math.max(...heights) || 1;
  const magnitude = 10 ** Math.floor(Math.log10(most / 4));
  const round = [1, 2, 5, 10].map((n) => n * magnitude).find((gap) => gap * 4 >= most);
  const gap = whole ? Math.max(round, 1) : round;
  return Array.from({ length: Math.ceil(most / gap) + 1 }, (_, index) => index * gap);
}

function drawAxes({ points, x, y, step, width, height, left, tick, label }, ticks) {
  const every = Math.ceil(LABEL_SPACING / step);
  const rules = ticks.map((value) => [
    svg("line", { x1: left, x2: width, y1: y(value), y2: y(value) }),
    svg("text", { x: left - 8, y: y(value) + 4, "text-anchor": "end" }, tick(value)),
  ]);
  const labels = points.map((point, index) => {
    const place = { x: x(index), y: height - 4, "text-anchor": "middle" };
    return index % every === 0 && x(index) < width - 12 && svg("text", place, label(point.at));
  });
  return [rules, labels];
}

function drawBars({ points, series, x, y, step }) {
  const width = Math.min(step * 0.7, 36);
  return points.map((point, index) => {
    let total = 0;
    return series.map(({ colour, of }) => {
      const base = y(total);
      total += of(point);
      const place = { x: x(index) - width / 2, y: y(total), width, height: base - y(total) };
      return of(point) > 0 && svg(`rect.${colour}`, { ...place, rx: 1.5 });
    });
  });
}

function drawLines({ points, series, x, y }) {
  return series.map(({ colour, of }) => {
    const values = points.map(of);
    const known = (index) => typeof values[index] === "number";
    const moves = values.map((value, n) =>
      known(n) ? `${known(n - 1) ? "L" : "M"}${x(n)},${y(value)}` : "",
    );
    const dots = values.map((value, n) => {
      const alone = known(n) && !known(n - 1) && !known(n + 1);
      return alone && svg("circle", { cx: x(n), cy: y(value), r: 2.5 });
    });
    return svg(`g.${colour}`, svg("path", { d: moves.join("") }), dots);
  });
}

function hovers({ points, series, x, y, step, width, label, format }, tip) {
  return points.map((point, index) => {
    function onpointerenter() {
      const rows = series.map((one) =>
        h(`span.legend.${one.colour}`, `${one.name}: ${format(one.of(point))}`),
      );
      fill(tip, h("strong", `${label(point.at)} UTC`), rows);
      tip.hidden = false;
      const beside = x(index) > width / 2 ? -tip.offsetWidth - step / 2 - 4 : step / 2 + 4;
      tip.style.left = `${x(index) + beside}px`;
    }
    const place = { x: x(index) - step / 2, y: MARGIN.top, width: step, height: y(0) - MARGIN.top };
    return svg("rect.column", {
      ...place,
      onpointerenter,
      onpointerleave: () => (tip.hidden = true),
    });
  });
}
