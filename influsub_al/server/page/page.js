// Draws /status. Everything goes in as text nodes, never as markup: tasks and labels are other people's text.
import { trendChart } from "./charts.js";

const byId = (id) => document.getElementById(id);
const count = (number) => number.toLocaleString("en");
const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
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

function figures([tasks, round, latest, numeric, accepted]) {
  const figure = (title, value, note) => make("div.figure", make("span.muted", title), make("b", value), make("span.muted", note));
  const format = numeric ? amount : percent;
  return [
    figure("Labelled", count(tasks.labelled), `of ${count(tasks.total)} tasks`),
    accepted
      ? figure("Accepted", count(accepted), `${percent(accepted / tasks.total)} of all tasks`)
      : figure(
          numeric ? "Mean error" : "Accuracy",
          latest ? format(latest.value) : "–",
          latest ? `likely ${format(latest.low)} to ${format(latest.high)}` : "too few random picks",
        ),
    figure("Round", count(round), tasks.trained_on ? `trained on ${count(tasks.trained_on)} labels` : "no labels yet"),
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

const PHASES = { learning: "Learning", correcting: "Correcting likely errors", checking: "Checking", finished: "Finished" };

function perClass(classes) {
  const cells = (tag, ...texts) => make("tr", texts.map((text) => make(tag, text)));
  const rows = classes.map((row) =>
    row.too_few
      ? make("tr", make("td", row.label), Object.assign(make("td.muted", "too few to tell"), { colSpan: 2 }), make("td", count(row.in_sample)))
      : cells("td", row.label, percent(row.precision), percent(row.recall), count(row.in_sample)),
  );
  return rows.length && make("div.scroll", make("table", cells("th", "Class", "Precision", "Recall", "In sample"), rows));
}

function finish([facts, total, { unlearnt, numeric }]) {
  if (!total) return null;
  const isFinished = facts.phase === "finished";
  const step = ([phase, title]) =>
    phase === facts.phase
      ? Object.assign(make(isFinished ? "span.tag.good" : "span.tag.plain", title), { ariaCurrent: "step" })
      : make("span.tag", title);
  const steps = facts.precision && make("div.steps", Object.entries(facts.phase === "auditing" ? { auditing: "Auditing" } : PHASES).map(step));
  const download = Object.assign(make(isFinished ? "a.button" : "a", isFinished ? "Download the labels" : "Download today’s labels"), { href: "export.csv" });
  const lacking = facts.accepted > 0 && unlearnt.length > 0 && make("p", `The accepted tasks still lack: ${unlearnt.join(", ")}.`);
  if (isFinished) {
    const tables = facts.reports.map((report) => perClass(report.classes)).filter(Boolean);
    return [
      steps,
      make("h2", facts.text),
      lacking,
      make("p.download", download, facts.accepted > 0 && make("span.muted", "Annotators can stop. Label Studio would go on serving accepted tasks.")),
      tables.length > 0 && make("details", make("summary", "Each class, as the random draws found it"), tables),
    ];
  }
  const { forecast } = facts;
  const done = facts.by_people + facts.passed_over;
  let outlook = "A forecast of the labels still needed comes after a few rounds.";
  if (forecast) {
    const instead = forecast.instead.map((one) => `${count(one.needed)} at ${percent(one.precision)}`).join(", or ");
    outlook = `Likely ${count(forecast.low)} to ${count(forecast.high)}, for ${finePercent(facts.precision)} precision. It would be ${instead}.`;
  } else if (!facts.precision) {
    outlook = `This project only trains a model. To finish early, it needs ${numeric ? "--tolerance" : "--precision"}.`;
  } else if (facts.phase === "auditing") {
    outlook = "The forecast comes back when the audit’s sample is answered.";
  }
  return [
    steps,
    make("h2", forecast ? `About ${counted(forecast.needed, "more label")} to finish` : `${counted(facts.open, "task")} left`),
    meter(done, done + (forecast?.needed ?? facts.open)),
    make("p.muted", `${outlook} `, facts.accepted > 0 && `${count(facts.accepted)} labels are accepted so far. `, done > 0 && download),
    lacking,
  ];
}

const taskLinks = (tasks, total) => [
  ...tasks.slice(0, 8).flatMap((one) => [link(one, `Task ${one.task}`), " "]),
  total > 8 && make("span.muted", `and ${count(total - 8)} more`),
];

function audit([report, waitsFor, isPossible]) {
  if (!report) {
    return make("p.muted", isPossible
      ? "An audit has people label a random sample now, then accepts the model’s labels wherever they meet the precision."
      : "An audit needs a model, and many more open tasks than its sample takes.");
  }
  const asked = finePercent(report.precision);
  if (!report.finished) {
    const waiting = report.size - report.answered;
    return [
      make("p", make("span.tag.plain", "Auditing"), `${report.answered} of ${report.size} answered`, meter(report.answered, report.size)),
      make("p.muted", `The sample is at the head of the queue. The result for ${asked} precision comes with its last answer.`),
      make("p", "It waits for: ", taskLinks(waitsFor, waiting)),
    ];
  }
  const estimate = (title, facts, format) =>
    facts && make("p", `${title} ${format(facts.value)} `, make("span.muted", `(${percent(report.level)} interval ${format(facts.low)} to ${format(facts.high)})`));
  const above = report.threshold ? `Above a confidence of ${report.threshold.toFixed(3)}, the` : "The";
  return [
    report.threshold === null
      ? make("p", make("span.tag.warn", "Not yet"), `No label can be accepted at ${asked} precision. The loop goes on.`)
      : make("p", make("span.tag.good", `${count(report.accepted)} accepted`), `${above} model’s labels meet ${asked} precision, with ${percent(report.level)} certainty.`),
    make("p", `Left for people: ${count(report.left_for_people)}.`),
    estimate("Accuracy", report.accuracy, finePercent),
    estimate("Mean error", report.error, amount),
    report.skipped && make("p.muted", `${report.skipped} sampled tasks were skipped, left empty, edited or deleted, and count as errors.`),
    perClass(report.classes),
  ];
}

function leftOut([groups, columns]) {
  return make(
    "ul.scroll",
    columns.map((one) => make("li", "Column ", make("b", one.name), one.kind ? ": " : " is left out: ", `${one.note}.`)),
    groups.map((one) => make("li", make("b.tag.warn", count(one.count)), `Tasks that ${one.cause}.`, make("br"), taskLinks(one.tasks, one.count))),
  );
}

function priors([notes, { views, late, failure, hint }]) {
  const view = (one) => {
    const waiting = failure ? ", not in use" : `, joins after ${counted(late, "more task")}`;
    return make("li", make("b", one.column), ` through ${one.encoder}`, one.in_use ? one.share !== null && `, weight ${percent(one.share)}` : waiting);
  };
  return [notes.map((note) => make("p", note)), views.length && make("ul.scroll", views.map(view)), hint && make("p.muted", hint)].flat();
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
  check: ["Check", "a random draw that tests the model’s labels, with no pre-label"],
  audit: ["Audit", "part of the sample, with no pre-label"],
  search: ["Search", "most like the name of a class that has no label yet"],
  leftover: ["Leftover", "we could not read it"],
};

function nextTask(task) {
  const sure = task.confidence === null ? "" : `, ${percent(task.confidence)} sure`;
  const [tag, note] = REASONS[task.reason] ?? [];
  const why = tag
    ? [make("span.tag.warn", tag), note]
    : task.guess === null
      ? "Typical of many others"
      : [task.reason === "correction" && make("span.tag.plain", "Likely error"), "Model says ", make("b", task.guess), sure];
  const settles = task.image
    ? make("div.settles.pictures", "settles", task.settles.map(picture))
    : make("div.settles", "Its label would most settle:", task.settles.slice(0, 3).map(name));
  return make("li", task.image && picture(task), make("div.about", name(task), make("span.muted", why)), task.settles.length && settles);
}

function next(tasks) {
  if (!tasks.length) return make("p.empty", "The queue is empty.");
  return [
    make("p.muted", "Each is chosen because its label would settle other tasks, correct a likely error, or test the model."),
    make("ul.tasks", tasks.map(nextTask)),
  ];
}

function suspects([tasks, reviewed]) {
  if (!reviewed) return make("p.muted", "Not checked yet. That starts at 30 labels.");
  if (!tasks.length) return make("p.muted", `None of the ${count(reviewed)} labels checked stands out as wrong.`);
  const item = (task) =>
    make(
      "li",
      task.image && picture(task),
      make("div.about", name(task), make("span.muted", "labelled ", make("b", task.label), "; the model would say ", make("b", task.instead))),
      Object.assign(make("button.button.quiet.small", "Dismiss"), { onclick: () => post(`dismiss/${task.task}`, {}), title: "The label is right" }),
    );
  return [make("p.muted", "The other labels speak against these. Each is wrong, or a hard case."), make("ul.tasks", tasks.map(item))];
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
  document.body.classList.toggle("finished", status.finish.phase === "finished");
  Object.assign(byId("open"), { href: project.link, hidden: false });
  show("trend-title", project.numeric, (numeric) => `${numeric ? "Mean error" : "Accuracy"} on unlabelled tasks`);
  show("classes-title", project.numeric, (numeric) => (numeric ? "Labels by value" : "Labels per class"));
  show("figures", [tasks, status.round, status.trend.latest, project.numeric, status.finish.accepted], figures);
  show("trend", [status.trend, project.numeric], trend);
  show("finish", [status.finish, tasks.total, project], finish);
  show("priors", [status.prior_notes, status.encoders], priors);
  byId("priors-card").hidden = !status.prior_notes.length && !status.encoders.views.length;
  show("classes", status.classes, classes);
  show("next", status.next, next);
  show("suspects", [status.suspects, status.reviewed], suspects);
  show("problems", [status.problems, tasks.unusable], problems);
  const columns = status.columns.filter((one) => one.unread || !one.kind);
  show("left-out", [status.left_out, columns], leftOut);
  show("connection", connection, () => (connection.connected ? "Connected as an ML backend." : `Polling Label Studio${connection.why_not ? `. Not connected: ${connection.why_not}` : ""}.`));
  byId("left-out-card").hidden = !status.left_out.length && !columns.length;
  byId("problems-card").hidden = !tasks.unusable;
  drawAudit(status);
}

let shown = null;
function drawAudit(status) {
  if (!shown) {
    const { precision, tolerance } = byId("audit-form").elements;
    precision.value = Number((100 * (status.finish.precision ?? 0.95)).toFixed(1));
    tolerance.value = status.project.tolerance ?? 0;
  }
  const auditing = Boolean(status.audit && !status.audit.finished);
  const unlabelled = status.finish.open + status.finish.accepted;
  const isPossible = status.tasks.trained_on > 0 && unlabelled > 2 * SMALLEST_SAMPLE;
  const isOffered = isPossible && unlabelled > 2 * sampleSize();
  if (auditing !== (shown?.audit?.finished === false)) byId("audit-reply").textContent = "";
  shown = status;
  show("audit", [status.audit, status.audit_waits_for, isPossible], audit);
  byId("audit-card").hidden = status.finish.phase === "finished" && !status.audit;
  byId("tolerance").hidden = !status.project.numeric;
  byId("audit-form").hidden = auditing || !isPossible;
  byId("audit-form").querySelector("button").disabled = !isOffered;
  byId("audit-too-large").hidden = isOffered;
  byId("audit-cancel").hidden = !auditing;
}

const SMALLEST_SAMPLE = 50;
const sampleSize = () => Math.max(15 / (1 - byId("audit-form").elements.precision.value / 100), SMALLEST_SAMPLE);

// Without the login that the address may hold, which fetch refuses.
const here = (path) => new URL(path, location.origin + location.pathname);
const post = (path, body) => fetch(here(path), { method: "POST", body: JSON.stringify(body) });

async function refresh() {
  try {
    const reply = await fetch(here("status"), { signal: AbortSignal.timeout(10000) });
    draw(await reply.json());
  } catch {
    byId("doing").classList.add("stopped");
    show("doing", null, () => "The backend does not answer. This is its last known state.");
    show("connection", null, () => "The backend is down.");
  }
  setTimeout(refresh, 1000);
}

async function askForAudit(body, promise) {
  const reply = await post("audit", body).catch(() => null);
  byId("audit-reply").textContent = reply?.ok ? promise : reply ? (await reply.json()).detail : "The backend does not answer.";
}

byId("audit-form").addEventListener("submit", (event) => {
  event.preventDefault();
  const { precision, tolerance } = event.target.elements;
  const keeps = shown.audit ? " Today’s result stands until the new one does, and you can cancel." : "";
  if (!confirm(`Start an audit? People will label at least ${count(Math.round(sampleSize()))} random tasks, and later checks will need more draws.${keeps}`)) return;
  const terms = { precision: precision.value / 100, tolerance: Number(tolerance.value), again: Boolean(shown.audit) };
  askForAudit(terms, "The audit starts once all tasks are encoded.");
});

byId("audit-form").addEventListener("input", () => drawAudit(shown));
byId("audit-cancel").addEventListener("click", () => askForAudit({ cancel: true }, "Cancelling. The answers so far are kept."));

refresh();
