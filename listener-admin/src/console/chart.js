// Line charts over a listener's samples. They stretch to their box, so their labels are HTML.

const SHORTEST_SPAN = 30;

/** The least round number, with a round half, that is not below `value`. */
function ceiling(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * [1, 2, 4, 6, 8, 10].find((step) => step * unit >= value * 0.999);
}

function plot(samples, series, top, cursor) {
  const span = Math.max(SHORTEST_SPAN, samples.length - 1);
  const x = (index) => (100 - (100 * (samples.length - 1 - index)) / span).toFixed(2);
  const draw = ([name, , colour], order) => {
    const points = samples.map((sample, index) => `${x(index)} ${(100 - (100 * sample[name]) / top).toFixed(2)}`).join("L");
    return [order === 0 && h(`path.area.${colour}`, { d: `M${x(0)} 100L${points}V100z` }), h(`path.line.${colour}`, { d: `M${points}` })];
  };
  return h(
    "svg.plot",
    { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" },
    [0, 50, 100].map((y) => h("line.rule", { x1: 0, x2: 100, y1: y, y2: y })),
    samples.length > 1 && series.map(draw).reverse(),
    cursor >= 0 && h("line.cursor", { x1: x(cursor), x2: x(cursor), y1: 0, y2: 100 }),
  );
}

const topOf = (samples, series, least) => ceiling(Math.max(least, ...series.flatMap(([name]) => samples.map((sample) => sample[name]))));

function sparkline(samples) {
  const series = [["finished", "", "blue"], ...(samples.some((sample) => sample.failed) ? [["failed", "", "red"]] : [])];
  return h("div.spark", plot(samples, series, topOf(samples, series, 1), -1));
}

/** Each of `series` is a field of the samples, a label and a colour. All charts of a page share one cursor. */
function chart(title, samples, series, format, least) {
  const { page } = state;
  const [top, last, span] = [topOf(samples, series, least), samples.length - 1, Math.max(SHORTEST_SPAN, samples.length - 1)];
  const cursor = samples.findIndex((sample) => sample.at === page.cursor);
  const shown = samples.at(cursor);
  const point = (index) => {
    page.cursor = samples[index]?.at;
    render();
  };
  const controls = {
    tabindex: 0,
    role: "group",
    "aria-label": `${title} chart. The arrow keys read earlier values.`,
    onpointermove: ({ clientX, currentTarget }) => {
      const { right, width } = currentTarget.getBoundingClientRect();
      point(last - Math.round((span * (right - clientX)) / width));
    },
    onkeydown: ({ key }) => key.match(/^Arrow(Left|Right)$/) && point((cursor < 0 ? last : cursor) + (key === "ArrowLeft" ? -1 : 1)),
    onpointerleave: () => point(-1),
    onblur: () => setTimeout(point, 0, -1),
  };
  const legend = series.map(([name, label, colour]) => h("li", h(`i.dot.${colour}`), label, h("b", shown ? format(shown[name]) : "–")));
  return card(
    title,
    h("ul.legend", legend),
    h(
      "div.chart",
      h("div.y-axis", [top, top / 2, 0].map((value) => h("span", format(value)))),
      h("div.canvas", controls, plot(samples, series, top, cursor)),
      h("div.x-axis", h("span", shown && clock(samples[last].at - 1000 * span)), h("span", cursor < 0 ? "now" : clock(shown.at))),
    ),
  );
}
