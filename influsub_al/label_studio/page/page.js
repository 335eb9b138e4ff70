// Draws /status. Everything goes in as text nodes, never as markup: tasks and labels are other people's text.
import { changeChart, trendChart } from "./charts.js";

const byId = (id) => document.getElementById(id);
const count = (number) => number.toLocaleString("en");
const percent = (share) => (share === null ? "–" : `${Math.round(share * 100)}%`);
const finePercent = (share) => `${Number((share * 100).toFixed(1))}%`;
const amount = (number) => Number(number.toPrecision(3)).toLocaleString("en", { maximumFractionDigits: 8 });

function make(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  node.append(...children.flat().filter(Boolean));
  return node;
}

const link = (task, ...children) =>
  Object.assign(make("a", ...children), { href: task.link, target: "_blank", rel: "noreferrer", title: `Task ${task.task}` });
const picture = (task) =>
  link(task, Object.assign(make("img"), { src: `thumbnail/${task.task}`, alt: `Task ${task.task}` }));
const name = (task) => link(task, task.text || `Task ${task.task}`);
const meter = (value, max) => Object.assign(make("progress"), { max, value });

// A part is drawn again only when its facts change, so that a selection or a scrolled list stays put.
const drawn = new Map();
function show(id, facts, draw) {
  const box = byId(id);
  const key = JSON.stringify([facts, window.innerWidth]);
  if (drawn.get(id) !== key) box.replaceChildren(...[draw(facts, box.clientWidth)].flat().filter(Boolean));
  drawn.set(id, key);
}

function alerts([error, notices]) {
  const when = error && new Date(error.time * 1000).toLocaleTimeString();
  return [
    error && make(`p.alert.${error.ongoing ? "bad" : "warn"}`, make("b", error.ongoing ? "Stuck: " : `Last error, at ${when}: `), error.message),
    ...notices.map((notice) => make("p.alert.warn", notice)),
  ];
}

function figures([tasks, round, latest, numeric]) {
  const figure = (title, value, note) => make("div.figure", make("span.muted", title), make("b", value), make("span.muted", note));
  const format = numeric ? amount : percent;
  return [
    figure("Labelled", count(tasks.labelled), `of ${count(tasks.total)} tasks`),
    figure(
      numeric ? "Mean error" : "Accuracy",
      latest ? format(latest.value) : "–",
      latest ? `likely ${format(latest.low)} to ${format(latest.high)}` : "too few random picks",
    ),
    figure("Round", count(round), tasks.trained_on ? `trained on ${count(tasks.trained_on)} labels` : "no model yet"),
    figure("In the queue", count(tasks.queued), "batch and reserve"),
  ];
}

function trend([facts, numeric], width) {
  if (!facts.latest) {
    const why = facts.epsilon
      ? `${percent(facts.epsilon)} of the picks are random, to test the model. Answered so far: ${facts.random_picks} of the ${facts.needed} needed.`
      : "With --epsilon 0 there are none.";
    return make("p.empty", make("b", "Too few random picks to give a number."), make("br"), why);
  }
  return [
    trendChart(facts.points, width, !numeric, numeric ? amount : percent),
    make("p.muted", `From the last ${facts.latest.picks} random picks, each guessed before its label came, with a ${percent(facts.level)} interval. Older models made most of those guesses, so this lags behind today’s.`),
  ];
}

function settling([facts, numeric, audited], width) {
  const last = facts.changes.at(-1);
  if (!last) return make("p.muted", "After a few rounds, this shows whether more labels still change the model’s mind.");
  const moved = numeric
    ? `The last round moved predictions by ${finePercent(last.changed)} of the labels’ spread.`
    : `The last round changed ${finePercent(last.changed)} of the predictions.`;
  return [
    make("p", facts.settled ? make("span.tag.good", "Settled") : make("span.tag.plain", "Still learning"), moved),
    changeChart(facts.changes, facts.limit, width, finePercent),
    !audited && make("p.muted", facts.settled ? "A good time for an audit." : `${facts.rounds} rounds in a row under ${finePercent(facts.limit)} are a hint to audit.`),
  ];
}

function audit([report, hasModel]) {
  if (!report) {
    return hasModel && make("p.muted", "An audit has people label a random sample, then accepts the model’s labels wherever they meet the precision you ask for.");
  }
  const asked = finePercent(report.precision);
  if (!report.finished) {
    return [
      make("p", make("span.tag.plain", "Auditing"), `${report.answered} of ${report.size} answered`, meter(report.answered, report.size)),
      make("p.muted", `The sample is at the head of the queue. The result for ${asked} precision comes with its last answer.`),
    ];
  }
  const estimate = (title, facts, format) =>
    facts && make("p", `${title} ${format(facts.value)} `, make("span.muted", `(${percent(report.level)} interval ${format(facts.low)} to ${format(facts.high)})`));
  const cells = (tag, ...texts) => make("tr", texts.map((text) => make(tag, text)));
  const rows = report.classes.map((row) => cells("td", row.label, percent(row.precision), percent(row.recall), count(row.in_sample)));
  const above = report.threshold ? `Above a confidence of ${report.threshold.toFixed(3)}, the` : "The";
  return [
    report.threshold === null
      ? make("p", make("span.tag.warn", "Not yet"), `No label can be accepted at ${asked} precision. Label some more, then audit again.`)
      : make("p", make("span.tag.good", `${count(report.accepted)} accepted`), `${above} model’s labels meet ${asked} precision, with ${percent(report.level)} certainty.`),
    make("p", `Left for people: ${count(report.left_for_people)}. `, make("code", "influsub export"), " writes all the labels."),
    estimate("Accuracy", report.accuracy, finePercent),
    estimate("Mean error", report.error, amount),
    report.skipped && make("p.muted", `${report.skipped} skipped or empty answers count as errors for the threshold.`),
    rows.length && make("div.scroll", make("table", cells("th", "Class", "Precision", "Recall", "In sample"), rows)),
  ];
}

function classes(counts) {
  if (!counts.length) return make("p.muted", "No labels yet.");
  const most = Math.max(1, ...counts.map((one) => one.count));
  const rows = counts.flatMap((one) => {
    const bar = make("i");
    bar.style.width = `${(100 * one.count) / most}%`;
    return [make("span", one.label), make("span", bar), make("b", count(one.count))];
  });
  return make("div.bars.scroll", rows);
}

const REASONS = {
  random: ["Random", "tests the model, with no pre-label"],
  audit: ["Audit", "part of the sample, with no pre-label"],
  leftover: ["Leftover", "one of the last tasks"],
};

function nextTask(task) {
  const sure = task.confidence === null ? "" : `, ${percent(task.confidence)} sure`;
  const [tag, note] = REASONS[task.reason] ?? [];
  const why = tag
    ? [make("span.tag.warn", tag), note]
    : task.guess === null
      ? "Typical of many others"
      : ["Model says ", make("b", task.guess), sure];
  const settles = task.image
    ? make("div.settles.pictures", "settles", task.settles.map(picture))
    : make("div.settles", "Its label would most settle:", task.settles.slice(0, 3).map(name));
  return make("li", task.image && picture(task), make("div.about", name(task), make("span.muted", why)), task.settles.length && settles);
}

function next(tasks) {
  if (!tasks.length) return make("p.empty", "The queue is empty.");
  return [
    make("p.muted", "Each is chosen for how much its label would settle other unlabelled tasks."),
    make("ul.tasks", tasks.map(nextTask)),
  ];
}

function suspects(tasks) {
  if (!tasks.length) return make("p.muted", "No label stands out as wrong so far.");
  const pictures = tasks.every((task) => task.image && !task.text);
  const item = (task) =>
    make("li", task.image && picture(task), make("div.about", !pictures && name(task), make("span.muted", "labelled ", make("b", task.label))));
  return [
    make("p.muted", "The other labels speak against these. Each is wrong, or a hard case."),
    make(pictures ? "ul.tasks.gallery" : "ul.tasks", tasks.map(item)),
  ];
}

function problems([listed, total]) {
  return [
    make("ul.scroll", listed.map((one) => make("li", link(one, `Task ${one.task}`), ` ${one.reason}`))),
    total > listed.length && make("p.muted", `And ${count(total - listed.length)} more.`),
  ];
}

function draw(status) {
  const { doing, project, tasks, connection } = status;
  byId("doing").classList.toggle("stopped", Boolean(status.last_error?.ongoing));
  show("doing", doing, () => [doing.text, doing.total && [`: ${count(doing.done)} of ${count(doing.total)}`, meter(doing.done, doing.total)]].flat());
  show("alerts", [status.last_error, status.notices], alerts);
  if (!project) return;
  document.title = `${project.title} · influsub-al`;
  show("title", project.title, (title) => title);
  Object.assign(byId("open"), { href: project.link, hidden: false });
  show("trend-title", project.numeric, (numeric) => `${numeric ? "Mean error" : "Accuracy"} on unlabelled tasks`);
  show("classes-title", project.numeric, (numeric) => (numeric ? "Labels by value" : "Labels per class"));
  show("figures", [tasks, status.round, status.trend.latest, project.numeric], figures);
  show("trend", [status.trend, project.numeric], trend);
  show("settling", [status.settling, project.numeric, Boolean(status.audit)], settling);
  show("audit", [status.audit, tasks.trained_on > 0], audit);
  show("classes", status.classes, classes);
  show("next", status.next, next);
  show("suspects", status.suspects, suspects);
  show("problems", [status.problems, tasks.unusable], problems);
  show("connection", connection, () => (connection.connected ? "Connected as an ML backend." : `Polling Label Studio${connection.why_not ? `. Not connected: ${connection.why_not}` : ""}.`));
  byId("problems-card").hidden = !tasks.unusable;
  byId("tolerance").hidden = !project.numeric;
  const auditing = Boolean(status.audit && !status.audit.finished);
  byId("audit-form").hidden = auditing || !tasks.trained_on;
  if (auditing) byId("audit-reply").textContent = "";
}

// Without the login that the address may hold, which fetch refuses.
const here = (path) => new URL(path, location.origin + location.pathname);

async function refresh() {
  try {
    const reply = await fetch(here("status"), { signal: AbortSignal.timeout(10000) });
    draw(await reply.json());
  } catch {
    byId("doing").classList.add("stopped");
    show("doing", null, () => "The backend does not answer. This is its last known state.");
  }
  setTimeout(refresh, 1000);
}

byId("audit-form").addEventListener("submit", async (event) => {
  event.preventDefault();
  const { precision, tolerance } = event.target.elements;
  const body = JSON.stringify({ precision: precision.value / 100, tolerance: Number(tolerance.value) });
  const reply = await fetch(here("audit"), { method: "POST", body });
  byId("audit-reply").textContent = reply.ok ? "The audit starts once all tasks are encoded." : (await reply.json()).detail;
});

refresh();
