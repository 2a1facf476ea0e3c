// One stage: how its tasks are spread, and each of them.

import { h } from './dom.js';
import { between, bytes, count, duration, measures, percent, plural, took, words } from './format.js';
import { logText } from './output.js';
import { get, here, jobLink, withQuery } from './route.js';
import { getTimeline, timeline } from './timeline.js';
import {
  alert, card, choices, coverage, dash, empty, facts, fraction, jobName, labelled, meter, orDash, pager, pill, stageTasks, table, time,
} from './widgets.js';

const localities = { worker: 'Same worker', host: 'Same host', rack: 'Same rack', any: 'Elsewhere', none: 'No preference' };

const api = ({ job, stage, params: { sort, outcome, offset } }) => withQuery(`api/jobs/${job}/stages/${stage}`, { sort, outcome, offset });

async function load(route) {
  const { log: task } = route.params;
  const [page, bars, log] = await Promise.all([get(api(route)), getTimeline(route), task && get(`api/jobs/${route.job}/logs`, { task })]);
  return { ...page, bars, log };
}

function view(data, route) {
  const { job, stage, history, runs, summary } = data;
  const ran = summary.workers.length > 0;
  return [
    h('.title',
      h('nav.crumbs', h('a', { href: '#/' }, 'Jobs'), h('a', { href: jobLink(job.id) }, `${job.id} ${job.name}`), h('span', `Stage ${stage.id}`)),
      h('h1', `Stage ${stage.id}`), pill(stage.state), h('span.steps', stage.steps?.join(' → '))),
    h('.stack', remarks(data), coverage(history)),
    totals(data),
    ran && h('.columns', card('Quantiles', `of ${plural(summary.outcomes.succeeded ?? 0, 'successful task')}`, quantileTable(summary)),
      h('.stack', card('Locality', null, localityTable(summary)), card('Workers', null, workerTable(summary)))),
    ran && timeline(data.bars, route),
    h('.stack', runs.length > 1 && card('Stage attempts', null, runTable(runs, job.ended ?? data.now))),
    stage.state !== 'skipped' && taskCard(data, route.params),
  ];
}

function remarks({ stage, runs, summary: { skew, quantiles } }) {
  if (stage.state === 'skipped') return alert('idle', 'Skipped', h('p', 'The job needed nothing computed by this stage: an earlier job’s output was still there.'));
  const finding = ({ measure, partition, worker }) => {
    const [{ label, format }, { max, median }] = [measures[measure], quantiles[measure]];
    return h('p', h('a', { href: here({ sort: `-${measure}`, offset: null, outcome: null }) }, label), `: partition ${partition}, on ${worker}, had ${format(max)}`,
      median > 0 ? `, ${(max / median).toFixed(1)} times the median of ${format(median)}.` : ', while half of the tasks had none.');
  };
  const hint = [quantiles.rows_in, quantiles.bytes_in].some((q) => q?.max > 2 * q?.median)
    ? 'The input is uneven: look for one large file, or a key that has many of the rows.'
    : 'The size of the input does not explain it: look at that worker, or at what the step does with that partition.';
  return [
    stage.state === 'failed' && runs.at(-1)?.error && alert('bad', 'The stage failed', h('pre.cause', runs.at(-1).error)),
    skew.length > 0 && alert('warn', 'This stage is skewed', skew.map(finding), h('p.faint', hint)),
  ];
}

function totals({ stage, runs, job, now }) {
  const m = stage.metrics;
  const routes = [[m.shuffle_remote_bytes, 'over NATS'], [m.shuffle_inline_bytes, 'inline']]
    .filter(([size]) => size > 0).map(([size, route]) => `${bytes(size)} ${route}`);
  return facts(
    ['Duration', orDash(took(runs, job.ended ?? now), duration), runs[0]?.started && ['started ', time(runs[0].started)]],
    ['Tasks', fraction(stageTasks(stage)), stage.failures && plural(stage.failures, 'failed attempt')],
    ['Task time', duration(m.run_ns), m.spill_bytes > 0 && `${bytes(m.spill_bytes)} spilled`],
    ['Rows in', count(m.rows_in), m.bytes_in > 0 && bytes(m.bytes_in)],
    ['Rows out', count(m.rows_out), m.bytes_out > 0 && bytes(m.bytes_out)],
    ['Shuffle read', bytes(m.shuffle_local_bytes + m.shuffle_remote_bytes), routes.join(', ')],
  );
}

// measured lists the measures in which some task has more than nothing.
const measured = ({ quantiles }) => Object.keys(measures).filter((name) => name === 'run_ns' || quantiles[name]?.max > 0);

function boxPlot(q) {
  const stretch = (from, to) => ({ style: { left: percent(from, q.max), width: percent(to - from, q.max) } });
  return h('.boxplot', h('i.range', stretch(q.min, q.max)), h('i.box', stretch(q.p25, q.p75)), h('i.median', stretch(q.median, q.median)));
}

function quantileTable(summary) {
  if (!summary.outcomes.succeeded) return empty('No task has succeeded.');
  const skewed = (name) => summary.skew.some(({ measure }) => measure === name);
  const column = (label, key) => ({
    label, class: 'number',
    cell: (name) => h('span', { class: key === 'max' && skewed(name) ? 'ink warn' : '' }, measures[name].format(summary.quantiles[name][key])),
  });
  return table([
    { label: 'Measure', cell: (name) => measures[name].label },
    column('Min', 'min'), column('25%', 'p25'), column('Median', 'median'), column('75%', 'p75'), column('95%', 'p95'), column('Max', 'max'),
    { label: 'Spread', class: 'wrap', cell: (name) => boxPlot(summary.quantiles[name]) },
  ], measured(summary));
}

function localityTable({ locality }) {
  const total = Object.values(locality).reduce((sum, n) => sum + n, 0);
  const kind = (level) => ({ any: 'warn', none: 'idle' })[level] ?? 'good';
  return h('.headless', table([
    { class: 'fill', cell: (level) => localities[level] },
    { cell: (level) => labelled(meter(total, [locality[level], kind(level)]), plural(locality[level], 'attempt')) },
  ], Object.keys(localities).filter((level) => locality[level])));
}

function workerTable({ workers }) {
  return h('.short', table([
    { label: 'Name', class: 'fill', cell: (w) => h('span', { title: `${w.worker} on ${w.host}` }, w.worker) },
    { label: 'Attempts', class: 'number', cell: (w) => count(w.attempts) },
    { label: 'Succeeded', class: 'number', cell: (w) => count(w.succeeded) },
    { label: 'Time', class: 'number', cell: (w) => duration(w.run_ns) },
  ], workers));
}

function runTable(runs, end) {
  return table([
    { label: 'Attempt', class: 'tight', cell: (run) => run.attempt },
    { label: 'Outcome', class: 'tight', cell: (run) => pill(run.outcome ?? 'running') },
    { label: 'Tasks', class: 'number tight', cell: (run) => count(run.tasks) },
    { label: 'Started', class: 'number tight', cell: (run) => orDash(run.started, time) },
    { label: 'Duration', class: 'number tight', cell: (run) => (run.started ? duration(between(run.started, run.ended ?? end)) : dash()) },
    { label: 'Error', class: 'wrap', cell: (run) => run.error },
  ], runs);
}

function taskCard({ job, summary, tasks, total, history, log }, params) {
  const all = Object.values(summary.outcomes).reduce((sum, n) => sum + n, 0);
  const outcomes = choices('outcome', params.outcome, [['', 'All', all], ...Object.entries(summary.outcomes).map(([name, n]) => [name, words(name), n])]);
  const measure = (name) => ({
    label: measures[name].label, class: 'number', sort: name, largestFirst: true, cell: (task) => orDash(task.metrics[name], measures[name].format),
  });
  const open = (task) => log && params.log === task.task;
  const note = (task) => (task.error || open(task)) && [
    task.error && h('pre.ink.bad', task.error),
    open(task) && (log.chunks.length ? logText(log, false) : h('p.faint', 'This attempt wrote nothing to standard error.')),
  ];
  const columns = [
    { label: 'Partition', sort: 'partition', cell: (task) => task.partition },
    { label: 'Attempt', sort: 'attempt', largestFirst: true, cell: (task) => [task.attempt, task.speculative && h('span.faint', ' speculative')] },
    { label: 'Outcome', sort: 'outcome', cell: (task) => pill(task.outcome) },
    { label: 'Worker', sort: 'worker', cell: (task) => h('span', { title: task.host }, task.worker) },
    { label: 'Locality', sort: 'locality', cell: (task) => task.locality },
    { label: 'Started', sort: 'started', class: 'number', cell: (task) => h('span', { title: task.started }, `+${duration(between(job.submitted, task.started))}`) },
    ...measured(summary).map(measure),
    { class: 'tight', cell: (task) => h('a', { href: here({ log: open(task) ? null : task.task }) }, open(task) ? 'Hide' : 'Log') },
  ];
  return card('Tasks', outcomes,
    tasks.length ? h('.tasks', table(columns, tasks, { sort: params.sort ?? 'partition', note })) : empty(history.loading ? 'Reading the history…' : 'No tasks to show.'),
    pager(params, total));
}

export default {
  pattern: /^\/jobs\/(?<job>\d+)\/stages\/(?<stage>\d+)$/, api, load, view,
  title: ({ job, stage }) => `Stage ${stage.id} of ${jobName(job)}`,
  final: ({ job, history, bars }) => job.ended && history.final && bars.final,
};
