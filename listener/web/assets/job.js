// One job: why it failed or waits, its stages, its timeline and its output.

import { h } from './dom.js';
import { between, bytes, count, duration, plural, took } from './format.js';
import { graph } from './graph.js';
import { logText, output, outputTab } from './output.js';
import { get, stageLink } from './route.js';
import { getTimeline, timeline } from './timeline.js';
import {
  alert, card, coverage, dash, eventTable, facts, fraction, hue, jobName, labelled, orDash, pill, progress, stageTasks, table, time,
} from './widgets.js';

const api = ({ job }) => `api/jobs/${job}`;

async function load(route, last) {
  const [page, bars] = await Promise.all([get(api(route)), getTimeline(route)]);
  const { status, history } = page;
  const part = (name, params) => get(`${api(route)}/${name}`, params).catch((problem) => ({ problem }));
  const [result, logs, failureLog] = await Promise.all([
    status.state === 'succeeded' && (last?.result?.rows ? last.result : part('result')),
    outputTab(status, route.params) === 'logs' && part('logs'),
    status.state === 'failed' && (history.failure || history.gap) && part('logs', { task: history.failure?.task }),
  ]);
  return { ...page, bars, result, logs, failureLog };
}

function view(data, route) {
  const { status, history, bars, now } = data;
  const stages = status.stages.map((stage) => ({ ...stage, took: took(history.stage_runs[stage.id], status.ended ?? now) }));
  return [
    h('.title', h('nav.crumbs', h('a', { href: '#/' }, 'Jobs'), h('span', status.id)), h('h1', jobName(status)), pill(status.state)),
    h('.stack', trouble(data), coverage(history)),
    summary(data),
    h('.stack', stages.length > 0 && [
      card('Stage graph', status.stages_omitted && `The first ${plural(status.stages_omitted, 'stage')} did not fit in the status`, graph(status.id, stages)),
      timeline(bars, route),
      card('Stages', null, stageTable(status.id, stages)),
    ]),
    h('.stack', status.failed_tasks && toleratedFailures(status), history.notes.length > 0 && card('Events that affected it', null, eventTable(history.notes))),
    output(data, route.params),
  ];
}

function trouble({ status, history: { failure }, failureLog }) {
  if (status.waiting) return alert('warn', 'Waiting', h('p', status.waiting));
  if (status.state === 'cancelled' && status.error) return alert('idle', 'Cancelled', h('p', status.error));
  if (status.state !== 'failed') return null;
  const log = failureLog?.chunks?.map((chunk) => chunk.text).join('').trim();
  const cause = status.error ?? '';
  const where = failure && h('p', 'The last task to fail was ',
    h('a', { href: `${stageLink(status.id, failure.stage)}?outcome=failed` }, `partition ${failure.partition} of stage ${failure.stage}`),
    `, attempt ${failure.attempt}, on ${failure.worker}.`);
  return alert('bad', status.invalid ? 'The document is not valid' : 'The job failed',
    // A command's error ends with its stderr, which need not be read twice.
    h('pre.cause', log && cause.endsWith(log) ? cause.slice(0, -log.length).trimEnd() : cause), log && logText(failureLog, !failure), where);
}

function summary({ status, tasks, now }) {
  const computed = status.stages.filter((stage) => stage.state !== 'skipped');
  const total = (value) => computed.reduce((sum, stage) => sum + value(stage), 0);
  const [failures, remote, spilled] = [(s) => s.failures ?? 0, (s) => s.metrics.shuffle_remote_bytes, (s) => s.metrics.spill_bytes].map(total);
  const skipped = status.stages.length - computed.length;
  const retried = computed.filter((stage) => stage.attempt > 0).length;
  const list = (...parts) => parts.filter(Boolean).join(', ');
  return facts(
    ['Duration', duration(between(status.submitted, status.ended ?? now)), ['submitted ', time(status.submitted)]],
    ['Tasks', fraction(tasks), list(tasks.running && `${count(tasks.running)} running`, failures && plural(failures, 'failed attempt'), tasks.skipped && `${count(tasks.skipped)} skipped`)],
    ['Stages', count(status.stages.length), list(skipped && `${count(skipped)} skipped`, retried && `${count(retried)} retried`, status.pool && `pool ${status.pool}`)],
    ['Task time', duration(total((s) => s.metrics.run_ns)), spilled > 0 && `${bytes(spilled)} spilled`],
    ['Shuffled', bytes(total((s) => s.metrics.shuffle_local_bytes) + remote), remote > 0 && `${bytes(remote)} over NATS`],
    status.hosts && ['Hosts read', count(status.hosts.length), h('span', { title: status.hosts.join(', ') }, status.hosts.join(', '))],
    status.rejected_rows && ['Rejected', plural(status.rejected_rows, 'row')],
    status.state === 'succeeded' && ['Result', plural(status.row_count ?? 0, 'row')],
  );
}

function stageTable(job, stages) {
  const metric = (label, value, format) => ({ label, class: 'number', cell: (stage) => orDash(value(stage.metrics), format) });
  return table([
    { label: 'Stage', class: 'tight', cell: (s) => h('a.name', { href: stageLink(job, s.id) }, h('i.swatch', { class: hue(s.id) }), s.id) },
    { label: 'Steps', class: 'fill', cell: (s) => h('a.steps', { href: stageLink(job, s.id), title: s.steps?.join(' → ') }, s.steps?.join(' → ')) },
    { label: 'State', cell: (s) => pill(s.state) },
    { label: 'Tasks', cell: (s) => labelled(progress(stageTasks(s), s.state), fraction(stageTasks(s))) },
    stages.some((s) => s.failures) && { label: 'Failures', class: 'number', cell: (s) => (s.failures ? h('span.ink.bad', count(s.failures)) : dash()) },
    { label: 'Duration', class: 'number', cell: (s) => orDash(s.took, duration) },
    metric('Rows in', (m) => m.rows_in, count),
    metric('Rows out', (m) => m.rows_out, count),
    metric('Shuffle read', (m) => m.shuffle_local_bytes + m.shuffle_remote_bytes, bytes),
    metric('Written', (m) => m.bytes_out, bytes),
  ], stages);
}

function toleratedFailures({ id, failed_tasks: failed }) {
  return card('Failed tasks that the job went on without', plural(failed.length, 'task'), h('.tall', table([
    { label: 'Stage', class: 'tight', cell: (task) => h('a', { href: `${stageLink(id, task.stage)}?outcome=failed` }, task.stage) },
    { label: 'Partition', class: 'tight', cell: (task) => task.partition },
    { label: 'Error', class: 'wrap', cell: (task) => h('pre', task.error) },
  ], failed)));
}

export default {
  pattern: /^\/jobs\/(?<job>\d+)$/, api, load, view,
  title: ({ status }) => `${jobName(status)} (${status.state})`,
  final: ({ status, history, bars, result, logs, failureLog }) =>
    status.ended && history.final && bars.final && ![result, logs, failureLog].some((part) => part?.problem),
};
