// A small SVG chart, drawn at the container's own width so that its text stays legible.

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

const text = (x, y, anchor, content) => shape("text", { x, y, "text-anchor": anchor }, content);

function roundStep(span, most) {
  const unit = 10 ** Math.floor(Math.log10(span / most));
  return [1, 2, 5, 10].map((times) => times * unit).find((step) => span / step <= most);
}

export function trendChart(points, width, isShare, format) {
  const [height, left, right, top, bottom] = [230, 44, 10, 8, 40];
  const lastX = Math.max(1, ...points.map((point) => point.labels)) * 1.03;
  const highest = isShare ? 1 : Math.max(...points.map((point) => point.high)) || 1;
  const stepY = isShare ? 0.25 : roundStep(highest, 5);
  const lastY = Math.ceil(highest / stepY) * stepY;
  const x = (labels) => left + (labels / lastX) * (width - left - right);
  const y = (value) => top + (1 - value / lastY) * (height - top - bottom);
  const chart = shape("svg", { width, height, role: "img", "aria-label": "The trend, with its interval" });
  for (let value = 0; value <= lastY * 1.001; value += stepY) {
    chart.append(shape("line", { class: "grid", x1: left, x2: width - right, y1: y(value), y2: y(value) }));
    chart.append(text(left - 8, y(value) + 4, "end", format(value)));
  }
  for (let labels = 0; labels <= lastX; labels += Math.max(roundStep(lastX, width / 80), 1)) {
    chart.append(text(x(labels), height - bottom + 18, "middle", labels.toLocaleString("en")));
  }
  const path = (key) => points.map((point) => `${x(point.labels)},${y(point[key])}`);
  const last = points.at(-1);
  chart.append(
    text((left + width) / 2, height - 4, "middle", "labels the model had"),
    shape("polygon", { class: "band", points: [...path("high"), ...path("low").reverse()].join(" ") }),
    shape("polyline", { class: "line", points: path("value").join(" ") }),
    shape("rect", { class: "band", x: x(last.labels) - 2, width: 4, y: y(last.high), height: y(last.low) - y(last.high) }),
    shape("circle", { class: "mark", cx: x(last.labels), cy: y(last.value), r: 4 }),
  );
  return chart;
}
